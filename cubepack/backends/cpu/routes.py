"""The choice between the two routes to the CPU. The PTX route runs what the host's compiler refuses."""

import re
from collections.abc import Callable
from typing import TypeVar

from ...errors import BackendError, CompileError
from ...switches import is_on
from ..base import Artifact, Unit
from ..bundled import exported_for_cpu
from ..cache import compiled
from ..diagnostics import short_error
from .compiler import INCLUDE_DIRS, toolchain_identity
from .gpu_only import gpu_only_cause

TARGET = "the CPU"
REFUSAL = "the CPU cannot run"  # starts what the translator says of an instruction

# The source route refuses these on purpose: they compile for a GPU, and then go wrong there.
_MISTAKES = r"return-type\]|should return a value|frame-larger-than"

_Result = TypeVar("_Result")


def always_ptx() -> bool:
    return is_on("CUBEPACK_PTX")


def refuse_export() -> None:
    """A bundle holds what the source alone chooses, and walks that were planned for that."""
    if exported_for_cpu.get() is not None:
        raise ValueError("code for the CPU cannot be exported while CUBEPACK_PTX is set; unset it")


def by_either_route(
    users_code: str, from_source: Callable[[], _Result], from_ptx: Callable[[], _Result], has_host_code: bool = False
) -> _Result:
    """If both fail, the error is of the route that the code was written for."""
    try:
        return from_source()
    except CompileError as error:
        refused = error
    if cause := gpu_only_cause(refused.log):
        try:
            return from_ptx()
        except BackendError as error:
            error.add_note(f"It takes that route because of {cause}.")
            raise
    if has_host_code:
        return from_ptx()
    # A mistake under `#ifdef CUBEPACK_CPU` must not be passed over.
    if re.search(_MISTAKES, refused.log) or "CUBEPACK_CPU" in users_code:
        raise refused
    try:
        return from_ptx()
    except (BackendError, CompileError) as error:
        raise error if REFUSAL in str(error) else refused from None


def compiled_from_source(unit: Unit, build: Callable[[], Artifact]) -> tuple[str, Artifact]:
    """The cache also keeps that a source is for the PTX route, so that the next process need not find out."""

    def built_or_refused() -> Artifact:
        try:
            return build()
        except CompileError as error:
            if not gpu_only_cause(str(error)):
                raise
            return Artifact(b"", {"refusal": str(error)})

    key, artifact = compiled(unit, TARGET, toolchain_identity(), INCLUDE_DIRS, built_or_refused)
    if not artifact.binary:
        raise short_error(unit, TARGET, artifact.facts["refusal"], INCLUDE_DIRS)
    return key, artifact
