# Its functions are for Cython alone: see broadcast.pxd.
