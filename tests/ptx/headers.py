"""The options that find headers which come in packages of their own, or None where those are not installed."""

import re
import sys
from pathlib import Path

from cubepack.backends.cuda.toolkit import toolkit

_NEWEST_CCCL_FOR_CUTE = 3_001_000  # CUTLASS 4.2 declares std::tuple_size in a way that later ones clash with


def _folders_with(header, *patterns):
    roots = [
        *map(Path, toolkit().headers),
        *(found for site in sys.path for p in patterns for found in Path(site).glob(p)),
    ]
    return [root for root in roots if (root / header).exists()]


def curand_options():
    return next(((f"-I{folder}",) for folder in _folders_with("curand_kernel.h", "nvidia/*/include")), None)


def cute_options():
    version_header = "cuda/std/__cccl/version.h"
    for cute in _folders_with("cute/tensor.hpp", "cutlass_library/source/include"):
        for cccl in _folders_with(version_header, "nvidia/*/include/cccl"):
            version = re.search(r"define CCCL_VERSION (\d+)", (cccl / version_header).read_text())
            if int(version[1]) < _NEWEST_CCCL_FOR_CUTE:
                return f"-I{cute}", f"-I{cccl}"
    return None
