"""Import and first call, each in a fresh process"""

import functools
import tempfile
from collections.abc import Iterator

from ..probes import run_probe
from ..results import Figure, at_most, within
from ..session import CPU, Session

HEAVY_IMPORTS = "CuPy and torch among cubepack's imports"
TARGETS = [within("import cubepack", 1.5, of="import numpy"), at_most(HEAVY_IMPORTS, 0)]


def _imports(repeats: int) -> Iterator[Figure]:
    # Installed packages have bytecode, so a checkout must be allowed to write its own.
    probe = functools.partial(run_probe, "import_time", PYTHONDONTWRITEBYTECODE="")
    rounds = [{module: probe(module) for module in ("cubepack", "numpy")} for _ in range(repeats)]
    for module in rounds[0]:
        yield Figure(f"import {module}", 1e3 * min(each[module][0] for each in rounds), "ms", CPU)
    yield Figure(HEAVY_IMPORTS, len(rounds[0]["cubepack"][1]), "modules", CPU)


def _cold_then_cached(launcher: str, library: str) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        # The driver's own cache would otherwise serve NVRTC in the cold run.
        settings = {"CUBEPACK_CACHE_DIR": cache, "CUPY_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
        return [run_probe("first_call", launcher, library, **settings) for _ in range(2)]


def run(session: Session) -> Iterator[Figure]:
    yield from _imports(2 if session.quick else 15)
    for launcher, library in (("cubepack", "cupy"), ("cupy.RawKernel", "cupy"), ("cubepack", "numpy")):
        if session.quick and launcher != "cubepack":
            continue
        rounds = [_cold_then_cached(launcher, library) for _ in range(1 if session.quick else 3)]
        label = session.label if library == "cupy" else CPU
        for state, seconds in zip(("cold", "cached"), zip(*rounds, strict=True), strict=True):
            yield Figure(f"{launcher}, first call on {library} arrays, {state}", 1e3 * min(seconds), "ms", label)
