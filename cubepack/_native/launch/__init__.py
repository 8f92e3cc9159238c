"""From packed parameters to a running kernel: geometry, `submit`, the two runtimes, bound launches and batches."""
