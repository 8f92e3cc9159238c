"""A kernel as plain data. It names no class of cubepack's, so that later releases can always read it."""

import dataclasses
import functools
import inspect
import pickle
import types
import typing
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar, TypeVarTuple, get_args, get_origin

import numpy as np

from .. import annotations
from .._native.values.info import AddressType
from ..backends.limits import DEFAULT_BLOCK
from ..codegen.tensor_map import TensorMap
from ..codegen.text import Origin
from ..elements import dtype_named, is_record, name_of
from ..layouts.base import LayoutArgs
from ..layouts.linear import Linear, Permuted, Plain, Strided
from ..lazy_imports import imported
from .params.tensor import NO_AXES, is_empty_shape
from .source import Source
from .walks.elementwise import ElementWalk
from .walks.grid import Walk
from .walks.over import OverWalk

FORMAT = 3  # the first had no "axes" and no "reduction", and the second no "min_blocks", "backend" or "pdl"

_PLAIN_FIELDS = ("name", "body", "over", "require", "preamble", "include_dirs", "options")
_GENERICS = ("In", "Out", "InOut", "Scalar", "Vector", "FastDivmod", "Layout", "DType")
_LAYOUTS = {cls.__name__: cls for cls in (LayoutArgs, Linear, Plain, Strided, Permuted)}


def state_of(source: Source, settings: Mapping[str, Any]) -> dict[str, Any]:
    parameters = [
        (p.name, p.kind.name, encode(p.annotation), *([] if p.default is p.empty else [p.default]))
        for p in source.parameters
    ]
    shared = {name: (encode(spec[0]), *spec[1:]) for name, spec in source.shared.items()}
    address_type, block = settings["address_type"], DEFAULT_BLOCK if settings["block"] is None else settings["block"]
    rules = {part: (code, tuple(origin)) for part, (code, origin) in source.rules.items()}
    return {
        **{field: getattr(source, field) for field in _PLAIN_FIELDS},
        "elementwise": source.walk is ElementWalk,
        "format": FORMAT,
        "axes": dict(source.axes),
        "reduction": rules,
        "min_blocks": source.min_blocks,
        "backend": source.backend,
        "parameters": parameters,
        "body_origin": tuple(source.body_origin),
        "preamble_origin": tuple(source.preamble_origin),
        "shared": shared,
        "settings": {**settings, "address_type": address_type and address_type.value, "block": block},
        "default_block": settings["block"] is None,
    }


def from_state(state: Mapping[str, Any]) -> tuple[Source, dict[str, Any]]:
    if state.get("format") not in range(1, FORMAT + 1):
        raise pickle.UnpicklingError(
            f"this kernel was pickled in format {state.get('format')}, "
            f"but this cubepack reads up to format {FORMAT}; upgrade it"
        )
    parameters = tuple(
        inspect.Parameter(
            name,
            getattr(inspect.Parameter, kind),
            annotation=decode(annotation),
            default=default[0] if default else inspect.Parameter.empty,
        )
        for name, kind, annotation, *default in state["parameters"]
    )
    walk = ElementWalk if state["elementwise"] else Walk if state["over"] is None else OverWalk
    rules = {part: (code, Origin(*origin)) for part, (code, origin) in state.get("reduction", {}).items()}
    source = Source(
        **{field: state[field] for field in _PLAIN_FIELDS},
        walk=imported("cubepack.kernels.walks.reduction").ReductionWalk if rules else walk,
        parameters=parameters,
        body_origin=Origin(*state["body_origin"]),
        preamble_origin=Origin(*state["preamble_origin"]),
        shared={name: (decode(spec[0]), *spec[1:]) for name, spec in state["shared"].items()},
        axes=state.get("axes", {}),
        rules=rules,
        min_blocks=state.get("min_blocks"),
        backend=state.get("backend"),
    )
    settings = state["settings"]
    return source, {
        "pdl": False,
        **settings,
        "block": None if state.get("default_block") else settings["block"],
        "address_type": settings["address_type"] and AddressType(settings["address_type"]),
    }


def encode(annotation: Any) -> tuple[Any, ...]:
    """Type variables go by name, since those of a generic function cannot be imported."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if is_empty_shape(annotation):
        return ("no axes",)
    if isinstance(annotation, TypeVar):
        return "variable", annotation.__name__, *map(encode, annotation.__constraints__)
    if arguments and isinstance(arguments[0], TypeVarTuple):
        return "lead", arguments[0].__name__
    if origin is Literal:
        return "literal", *arguments
    if origin is Annotated and annotations.Marker.CONST in arguments[1:]:
        return "const", encode(arguments[0])
    if origin is Annotated:
        return functools.reduce(_annotated, arguments[1:], encode(arguments[0]))
    if origin in (typing.Union, types.UnionType):
        return "optional", encode(arguments[arguments[0] is types.NoneType])
    if any(origin is getattr(annotations, name) for name in _GENERICS):
        return origin.__name__, *map(encode, arguments)
    if isinstance(annotation, np.dtype) and is_record(annotation):
        return "object", annotation
    if isinstance(annotation, np.dtype) or (isinstance(annotation, type) and issubclass(annotation, np.generic)):
        return "element", name_of(annotation)
    if annotation in _LAYOUTS.values():
        return "layout", annotation.__name__
    return "object", origin or annotation  # a built-in, or the user's struct, enum or layout


def _annotated(inner: tuple[Any, ...], note: str | TensorMap) -> tuple[Any, ...]:
    return ("tensor map", inner, *dataclasses.astuple(note)) if isinstance(note, TensorMap) else ("order", inner, note)


def decode(encoded: tuple[Any, ...]) -> Any:
    make: Any
    match encoded:
        case ("variable", name, *constraints):
            make = TypeVar
            return make(name, *map(decode, constraints))
        case ("lead", name):
            make = TypeVarTuple
            return next(iter(make(name)))
        case ("no axes",):
            return NO_AXES
        case ("literal", value):
            return Literal[value]
        case ("const", inner):
            return Annotated[decode(inner), annotations.Marker.CONST]
        case ("order", inner, order):
            return Annotated[decode(inner), order]
        case ("tensor map", inner, *fields):
            return Annotated[decode(inner), TensorMap(*fields)]
        case ("optional", inner):
            return decode(inner) | None
        case ("element", name):
            return dtype_named(name).type
        case ("layout", name):
            return _LAYOUTS[name]
        case ("object", value):
            return value
        case (name, *arguments) if name in _GENERICS:
            return getattr(annotations, name)[tuple(map(decode, arguments))]
    raise pickle.UnpicklingError(f"a pickled kernel has the unknown annotation {encoded!r}")
