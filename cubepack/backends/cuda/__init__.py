"""The CUDA back end: NVRTC compiles, and CuPy loads."""
