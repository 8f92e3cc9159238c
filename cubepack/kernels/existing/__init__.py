"""Kernels whose code is an existing `__global__` function: the call, how it fills the parameters, and the variant."""
