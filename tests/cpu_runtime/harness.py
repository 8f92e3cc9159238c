"""Runs plain CUDA source through RawKernel."""

import functools

import cubepack

_kernel = functools.cache(cubepack.RawKernel)


def launch_on(backend, source, name, grid, block, args, shared_mem=0):
    """Runs a kernel on NumPy arrays, in place. The `launch` fixture is this, on each back end in turn."""
    backend.run(_kernel(source, name), grid, block, args, shared_mem)


def launch_on_cpu(source, name, grid, block, args, shared_mem=0):
    _kernel(source, name)(grid, block, args, shared_mem, device="cpu")
