"""The hot path, in Cython. Nothing here imports the rest of cubepack, apart from its exceptions."""
