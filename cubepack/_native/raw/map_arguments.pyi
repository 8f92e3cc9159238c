# Its functions are for Cython alone: see map_arguments.pxd.
