# Its functions are for Cython alone: see shortcut.pxd.
