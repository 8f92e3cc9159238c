# Its functions are for Cython alone: see view.pxd.
