# Its functions are for Cython alone: see strides.pxd.
