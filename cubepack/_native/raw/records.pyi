# Its functions are for Cython alone: see records.pxd.
