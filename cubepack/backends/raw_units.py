"""A raw source as a unit to compile, on either back end."""

from collections.abc import Sequence

from ..codegen.raw_parameters import Parameter, parameters_in
from ..codegen.raw_source import RawSource
from .base import Artifact, Part, Unit, Written
from .names import same_name


def raw_unit(source: RawSource, who: str, text: str, part: Part, described: Sequence[str]) -> Unit:
    """`text` is the source with our lines around it, which describe the parameters of these kernels."""
    options, facts = source.compiler_options, {"described": list(described)}
    return Unit(who, text, options, written=lambda: written_of(source), part=part, facts=facts)


def written_of(source: RawSource) -> Written:
    about = {"names": source.name_expressions, "cucomplex": source.translate_cucomplex, "backend": source.backend}
    return Written(source.code, source.options, (), about)


def place_among_described(artifact: Artifact, name: str) -> int | None:
    return next((at for at, each in enumerate(artifact.facts["described"]) if same_name(each, name)), None)


def described_parameters(artifact: Artifact, name: str) -> tuple[Parameter, ...] | None:
    at = place_among_described(artifact, name)
    return None if at is None else parameters_in(artifact.binary, at, name)
