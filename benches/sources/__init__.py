"""The CUDA and C++ that the benchmarks compile."""

import ctypes
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

FOLDER = Path(__file__).parent


def source(name: str) -> str:
    return (FOLDER / name).read_text()


def compile_library(name: str, folder: str, *flags: str) -> str:
    """Returns the path of the shared library that it leaves in `folder`."""
    compiler, library = shlex.split(os.environ.get("CXX") or "c++"), f"{folder}/library.so"
    subprocess.run([*compiler, "-O2", "-shared", "-fPIC", FOLDER / name, "-o", library, *flags, "-ldl"], check=True)
    return library


def host_library(name: str) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        return ctypes.CDLL(compile_library(name, folder))
