"""Whole `__global__` functions, called as CuPy's RawKernel and RawModule call them."""
