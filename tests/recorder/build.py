"""Builds the driver once per version of its source."""

import fcntl
import hashlib
import os
import shlex
import subprocess
import sysconfig
import tempfile
from pathlib import Path

SOURCES = Path(__file__).parent / "driver"
FLAGS = [
    *("-std=c++17", "-O2", "-shared", "-fPIC", "-pthread", "-fvisibility=hidden"),
    "-Wl,-soname,libcuda.so.1",  # what makes a later dlopen("libcuda.so.1") find it
    "-Wl,-Bsymbolic",
    f"-I{sysconfig.get_path('include')}",
]


def built_library() -> Path:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    digest = hashlib.sha256(repr(compiler + FLAGS).encode())
    for source in sorted(SOURCES.iterdir()):
        digest.update(source.read_bytes())
    folder = _private_folder() / digest.hexdigest()[:16]
    library = folder / "libcuda.so.1"
    if library.exists():
        return library
    folder.mkdir(exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            partial = folder / "partial"
            subprocess.run([*compiler, *FLAGS, SOURCES / "libcuda.cpp", "-o", partial, "-ldl"], check=True)
            partial.replace(library)
    return library


def _private_folder() -> Path:
    folder = Path(tempfile.gettempdir()) / f"cubepack-recorder-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise PermissionError(f"{folder} can be written by another user, so its code will not be loaded")
    return folder
