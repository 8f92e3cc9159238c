"""`python -m cubepack`: what back ends, compiler and cache it finds."""

import argparse
import shlex
from collections.abc import Callable
from importlib import import_module

from . import __version__
from ._native.launch.cpu import thread_count
from ._native.launch.driver import device_count
from .backends.cache import store
from .backends.cpu.compiler import find_compiler, toolchain_identity
from .backends.cuda.device import device_numbered
from .backends.cuda.toolkit import toolkit
from .interop.cupy_arrays import uses_public_api
from .interop.cupy_package import cupy_module
from .interop.torch_tensors import torch_reader


def _cpu() -> str:
    return f"{thread_count()} threads; {shlex.join(find_compiler())}: {toolchain_identity().splitlines()[0]}"


def _nvrtc() -> str:
    return "{}.{}; headers in {}".format(*toolkit().version, ", ".join(toolkit().headers) or "no folder")


def _cupy() -> str:
    return f"{cupy_module().__version__}; {'public API' if uses_public_api() else 'native'} route"


def _torch() -> str:
    return f"{import_module('torch').__version__}; {torch_reader().route()}"


def _devices() -> str:
    return ", ".join(f"device {number} ({device_numbered(number).arch})" for number in range(device_count()))


def _cache() -> str:
    sizes = [status.st_size for _, status in store.entries()]
    return f"{store.folder()}; {len(sizes)} entries, {sum(sizes) / 2**20:.1f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser("python -m cubepack", description="Reports what cubepack can run on.")
    parser.add_argument("--clear-cache", action="store_true", help="delete all compiled kernels")
    if parser.parse_args().clear_cache:
        try:
            print(f"removed {store.clear()} entries from {store.folder()}")
        except OSError as error:
            parser.exit(1, f"the cache could not be cleared: {error}\n")
        return
    print(f"cubepack {__version__}")
    reports: dict[str, Callable[[], str]] = {
        "CPU": _cpu,
        "CUDA": _devices,
        "CuPy": _cupy,
        "torch": _torch,
        "NVRTC": _nvrtc,
        "cache": _cache,
    }
    for name, report in reports.items():
        try:
            print(f"{name:6} {report()}")
        except (ImportError, OSError, RuntimeError) as error:  # a BackendError, or a library's own
            print(f"{name:6} unavailable: {error}")


if __name__ == "__main__":
    main()
