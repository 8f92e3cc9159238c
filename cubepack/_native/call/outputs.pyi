# Its functions are for Cython alone: see outputs.pxd.
