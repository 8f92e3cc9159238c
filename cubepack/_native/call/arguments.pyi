# Its functions are for Cython alone: see arguments.pxd.
