"""Which NVRTC is in use, and the headers that belong with it."""

import ctypes
import functools
import hashlib
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ...errors import BackendError
from ...lazy_imports import imported

Version = tuple[int, int]

FLOOR = (12, 6)
INSTALL = (
    "install cubepack with its nvrtc13 extra, or with cuda13, which adds CuPy: pip install '.[nvrtc13]'. "
    "For a CUDA 12 driver they are nvrtc12 and cuda12"
)

# A file from each package of headers: the runtime's, the crt that mma.h needs, and libcu++.
_RUNTIME = "cuda_runtime_api.h"
_PACKAGES = (_RUNTIME, "crt/mma.hpp", "cuda/std/__cccl/version.h")


class Toolkit(NamedTuple):
    version: Version
    headers: tuple[str, ...]  # folders
    identity: str


@functools.cache
def toolkit() -> Toolkit:
    try:
        # cuda.bindings, which is slow to import and needed only to compile, gets its library by the same call.
        library = imported("cuda.pathfinder").load_nvidia_dynamic_lib("nvrtc").abs_path
    except (ImportError, RuntimeError, OSError) as error:
        raise BackendError(f"NVRTC could not be loaded ({error}); {INSTALL}") from error
    major, minor = ctypes.c_int(), ctypes.c_int()
    ctypes.CDLL(library).nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    return toolkit_of(Path(library), (major.value, minor.value))


def toolkit_of(library: Path, version: Version) -> Toolkit:
    _check_floor("NVRTC", library, version)
    found: dict[str, Path] = {}
    for folders in _matching_installations(library, version):
        for name in _PACKAGES:
            if name not in found and (folder := _folder_with(name, folders)):
                found[name] = folder
        if len(found) == len(_PACKAGES):
            break
    headers = tuple(dict.fromkeys(found[name] for name in _PACKAGES if name in found))
    # Patch releases share a version number, so the library's size and the headers themselves count too.
    digest = hashlib.sha256(repr((version, library.stat().st_size)).encode())
    for name in (*_PACKAGES, "cuda_fp16.hpp"):
        if folder := _folder_with(name, headers):
            digest.update((folder / name).read_bytes())
    return Toolkit(version, tuple(map(str, headers)), digest.hexdigest())


def _matching_installations(library: Path, version: Version) -> Iterator[list[Path]]:
    """Each one's folders. What was installed with NVRTC may differ in minor version; no other may differ at all."""
    real = library.resolve()
    in_wheel = "nvidia" in library.parts[-4:-3]
    wheels = _wheel_folders([*library.parents[3:4], *map(Path, sys.path)], version)
    # Debian's libraries are one folder further down.
    own = wheels if in_wheel else _folders_under(real.parent.parent, real.parent.parent.parent)
    if (found := _version_of(own)) is None:
        if in_wheel:  # the other packages of headers do not need the runtime's
            yield own
    elif found[0] == version[0]:
        _check_floor("CUDA headers", _folder_with(_RUNTIME, own), found)
        yield own
    roots = [os.environ.get(name) for name in ("CONDA_PREFIX", "CUDA_PATH", "CUDA_HOME")]
    for root in filter(None, [*roots, "/usr/local/cuda-{}.{}".format(*version), "/usr/local/cuda"]):
        if _version_of(folders := _folders_under(Path(root))) == version:
            yield folders
    if not in_wheel and _version_of(wheels) == version:
        yield wheels


def _wheel_folders(sites: Sequence[Path], version: Version) -> list[Path]:
    packages = ("cuda_runtime", "cuda_nvcc", "cuda_cccl") if version[0] == 12 else (f"cu{version[0]}",)
    homes = [site / "nvidia" for site in dict.fromkeys(sites) if os.path.isdir(site / "nvidia")]
    return [home / package / part for home in homes for package in packages for part in ("include", "include/cccl")]


def _folders_under(*roots: Path) -> list[Path]:
    includes = [folder for root in roots for folder in (*sorted(root.glob("targets/*/include")), root / "include")]
    home = _folder_with(_RUNTIME, includes)
    return [home, home / "cccl"] if home else []


def _folder_with(name: str, folders: Sequence[Path]) -> Path | None:
    return next((folder for folder in folders if os.path.isfile(folder / name)), None)


def _version_of(folders: Sequence[Path]) -> Version | None:
    folder = _folder_with(_RUNTIME, folders)
    match = folder and re.search(rb"#define CUDART_VERSION +(\d+)", (folder / _RUNTIME).read_bytes())
    return (int(match[1]) // 1000, int(match[1]) % 1000 // 10) if match else None


def _check_floor(what: str, place: Path | None, version: Version) -> None:
    if version < FLOOR:
        raise BackendError(
            f"found {what} {version[0]}.{version[1]} in {place}, but cubepack needs {FLOOR[0]}.{FLOOR[1]} or later; "
            f"{INSTALL}"
        )
