# What every CUDA device allows. The CPU back end applies the same limits.
cpdef enum:
    DEFAULT_BLOCK = 256
    MAX_RANK = 64
    MAX_THREADS = 1024
    MAX_BLOCK_Z = 64
    MAX_GRID_X = 2147483647
    MAX_GRID_YZ = 65535
    MAX_PARAMETER_BYTES = 32764
