# Its functions are for Cython alone: see call.pxd.
