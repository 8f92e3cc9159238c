# Its functions are for Cython alone: see numbers.pxd.
