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


def host_library(name: str) -> ctypes.CDLL:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/library.so"
        subprocess.run([*compiler, "-O2", "-shared", "-fPIC", FOLDER / name, "-o", library, "-ldl"], check=True)
        return ctypes.CDLL(library)
