# Its functions are for Cython alone: see executor.pxd.
