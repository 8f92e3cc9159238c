# Its functions are for Cython alone: see overlap.pxd.
