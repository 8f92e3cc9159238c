# Its functions are for Cython only; see raw_readers.pxd.
