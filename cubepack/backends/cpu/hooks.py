"""The object file of the functions that instrumented code calls, compiled once and linked into each such library."""

from ..base import Artifact, Unit
from ..cache import compiled
from .compiler import INCLUDE_DIRS, compile_object, toolchain_identity
from .routes import TARGET


def hooks_object(name: str, source: str, options: tuple[str, ...] = ()) -> bytes:
    def build() -> Artifact:
        return Artifact(compile_object(source, options), {})

    return compiled(Unit(name, source, options), TARGET, toolchain_identity(), INCLUDE_DIRS, build)[1].binary
