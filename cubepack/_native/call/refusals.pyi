# Its functions are for Cython alone: see refusals.pxd.
