"""The options that find headers which come in packages of their own, or None where those cannot be used."""

import re
import sys
from pathlib import Path

from cubepack.backends.cuda.toolkit import toolkit

_FIRST_CCCL_PAST_CUTE = 3_001_000  # CUTLASS 4.2 declares std::tuple_size in a way that later ones clash with


def _options_for(header, pattern):
    folders = [*map(Path, toolkit().headers), *(found for site in sys.path for found in Path(site).glob(pattern))]
    return next(((f"-I{folder}",) for folder in folders if (folder / header).exists()), None)


def curand_options():
    return _options_for("curand_kernel.h", "nvidia/*/include")


def cute_options():
    for folder in toolkit().headers:
        if (header := Path(folder, "cuda/std/__cccl/version.h")).exists():
            version = int(re.search(r"define CCCL_VERSION (\d+)", header.read_text())[1])
            return (
                _options_for("cute/tensor.hpp", "cutlass_library/source/include")
                if version < _FIRST_CCCL_PAST_CUTE
                else None
            )
    return None
