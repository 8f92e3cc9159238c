# Its functions are for Cython alone: see steps.pxd.
