"""What helps to check, tune and ship a kernel. Each is imported on first use."""
