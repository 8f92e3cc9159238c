"""A RawKernel's call."""
