# Its functions are for Cython alone: see geometry.pxd.
