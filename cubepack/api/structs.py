"""`@struct`: a group of arguments that is one parameter."""

import dataclasses
import functools
from typing import Any, TypeVar, dataclass_transform

from .._native.call.launcher import KernelLauncher
from ..kernels.interface import Handle
from ..kernels.introspection import annotations_of
from ..kernels.params.struct import FIELDS
from .kernel import Kernel

_Class = TypeVar("_Class", bound=type)


@dataclass_transform()
def struct(cls: _Class, /) -> _Class:
    """Makes a dataclass whose fields are annotated as a kernel's parameters are, and gives it `register`.

    For example:

        @struct
        class Wave:
            period: FastDivmod[u32]
            height: Scalar[f32]

        sawtooth(Wave(period=3, height=0.5), out)  # its body reads wave.height
    """
    hints = annotations_of(cls)
    fields = {field.name: hints[field.name] for field in dataclasses.fields(dataclasses.dataclass(cls))}
    if "register" in fields:  # also a C++ keyword, but the dataclass would stumble over it first
        raise ValueError(f"{cls.__name__}: the field 'register' is a C++ keyword")
    setattr(cls, FIELDS, fields)
    cls.register = _register  # type: ignore[attr-defined]
    _reader(cls)  # refuses bad fields now
    return cls


@functools.lru_cache(maxsize=256)
def _reader(cls: type) -> Handle:
    """A kernel that is never launched: it checks an instance exactly as any other would."""
    return Handle(Kernel(cls.__name__, {"self": cls}, "", grid=0))


def _register(self: Any, launcher: KernelLauncher) -> None:
    """Registers the fields in the order of their declaration."""
    reader = _reader(next(cls for cls in type(self).__mro__ if FIELDS in vars(cls)))
    planning = reader.prepare((self,), {}).snapshot()[0].recipe.planning
    for leaf in reader.definition.leaves:
        leaf.register(launcher, functools.reduce(getattr, leaf.path.split(".")[1:], self), planning)
