"""Checking each argument of a Global's call against the parameter's real type, and placing it among the bytes."""

import itertools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np

from ..._native.launch.expression import Expression
from ...codegen.expressions import Formula
from ...codegen.raw_parameters import Parameter
from ...codegen.tensor_map import MAP_BYTES, TensorMap
from ...elements import INTEGERS, accumulator, dtype_named, is_record, scalar_group
from ..definition import Definition
from ..params.base import Leaf
from ..params.constant import constant_number
from ..params.planning import Planning
from ..params.tensor import Tensor
from .call import Argument

_STEP = 16  # each parameter starts on a multiple of this


class Filling:
    """The tables of the native `ExistingVariant`. `where` is the kernel's name and line, for messages."""

    def __init__(
        self,
        definition: Definition,
        planning: Planning,
        parameters: Sequence[Parameter],
        probed: Sequence[Parameter],
        where: str,
    ) -> None:
        assert definition.call
        call, names = definition.call, definition.names
        self._call, self._names, self._planning, self._where = call, names, planning, where
        self._specs = definition.tensor_maps.planned(planning)
        if len(parameters) != call.count:
            listed = ", ".join(each.spelling for each in parameters)
            raise TypeError(f"{names.kernel}(): the call has {call.count} arguments, but {where} takes ({listed})")
        self.parameters = parameters
        # Tools look past a parameter of a map's size for what the map says, and must find zeros there.
        sizes = (each.size * (3 if each.size == MAP_BYTES else 1) for each in parameters)
        *self.starts, self.size = itertools.accumulate((size + -size % _STEP for size in sizes), initial=0)
        self.blank = bytearray(self.size + _STEP)  # past the parameters is room for a value that is only checked
        self.scalars: list[tuple[int, np.dtype[Any], int]] = []  # slot, type, offset
        self.integers: list[tuple[Expression, np.dtype[Any], int, str]] = []  # value, type, offset, label
        self.arrays: list[tuple[int, int, int, int, int, str]] = []  # see ArrayStep
        self.maps: list[tuple[int, TensorMap, int]] = []  # slot, spec, position
        self.placed: list[tuple[Argument, Parameter, int]] = []
        self._writable_inputs: list[tuple[Argument, Parameter, Tensor, int]] = []
        answers = iter(probed)
        for argument in call.arguments:
            parameter, at = parameters[argument.position], self.starts[argument.position]
            if argument.field:
                parameter, at = next(answers), at + _number_in(next(answers))
            self._fill(argument, parameter, at)
            self.placed.append((argument, parameter, at))
        for (position, field, _), answer in zip(call.braces, answers, strict=True):
            if _number_in(answer):
                raise TypeError(
                    f"{names.kernel}(): argument {position + 1}{f' (.{field})' * bool(field)} of {where} has fields "
                    "with default values, which are not applied; name every field"
                )

    def refuse_written_inputs(self, is_written: Callable[[int, int], bool]) -> None:
        """`is_written` takes a parameter's position, and a pointer's offset in it."""
        for argument, parameter, leaf, at in self._writable_inputs:
            if is_written(argument.position, at - self.starts[argument.position]):
                raise TypeError(
                    f"{self._label(argument, parameter)} is an In, but the kernel has code that writes through it; "
                    f"declare {leaf.path} as InOut, and pass a copy if it must be kept"
                )

    def _fill(self, argument: Argument, parameter: Parameter, at: int) -> None:
        value = argument.value
        if isinstance(value, Tensor):
            self._fill_array(argument, value, parameter, at)
        elif value is None:
            if not parameter.is_pointer:
                self._refuse(argument, "a null pointer", parameter)
        elif isinstance(value, Formula):
            self._fill_integer(argument, value, parameter, at)
        elif not isinstance(value, Leaf):
            self._fill_constant(argument, value, parameter, at)
        elif value.constant_type:
            self._fill_constant(argument, constant_number(self._planning.fact(value).value), parameter, at)
        elif value.element is not None:
            self._fill_scalar(argument, value, parameter, at)
        else:
            self._refuse(argument, "no array or number", parameter)

    def _refuse(self, argument: Argument, given: str, parameter: Parameter) -> NoReturn:
        raise TypeError(
            f"{self._names.kernel}(): {argument.label} is {given}, but {self._where} takes {parameter.spelling} there"
        )

    def _label(self, argument: Argument, parameter: Parameter) -> str:
        return f"{self._names.kernel}(): {argument.label}, for {parameter.spelling} in {self._where},"

    def _number_type(self, argument: Argument, given: str, parameter: Parameter) -> str:
        if parameter.is_pointer or parameter.strided or not parameter.element:
            self._refuse(argument, given, parameter)
        return parameter.element

    def _fill_integer(self, argument: Argument, formula: Formula, parameter: Parameter, at: int) -> None:
        ty = dtype_named(self._number_type(argument, "an integer", parameter))
        self.integers.append((formula.native(self._names.resolve), ty, at, self._label(argument, parameter)))

    def _fill_constant(self, argument: Argument, value: float, parameter: Parameter, at: int) -> None:
        if isinstance(value, int):
            return self._fill_integer(argument, Formula(argument.label, int(value)), parameter, at)
        if (ty := self._number_type(argument, "a float", parameter)) in INTEGERS:
            self._refuse(argument, "a float", parameter)
        with np.errstate(over="ignore"):
            number = np.array(value, dtype_named(ty))
        if math.isfinite(value) and not np.isfinite(number):
            raise OverflowError(f"{self._label(argument, parameter)} is {value}, which does not fit {ty}")
        self.blank[at : at + number.nbytes] = number.tobytes()

    def _fill_scalar(self, argument: Argument, leaf: Leaf, parameter: Parameter, at: int) -> None:
        own = self._planning.type_of(leaf.element)
        ty = self._number_type(argument, f"a scalar of {own}", parameter)
        if own not in INTEGERS and ty not in (own, accumulator(own) if isinstance(leaf.element, TypeVar) else own):
            self._refuse(argument, f"a scalar of {own}", parameter)
        if own in INTEGERS:
            if own != ty:  # it must fit its own type too
                self.scalars.append((leaf.slot, dtype_named(own), self.size))
            if own != "u64":  # which an expression may not hold
                return self._fill_integer(argument, Formula(argument.label, leaf.path), parameter, at)
        self.scalars.append((leaf.slot, dtype_named(ty), at))

    def _fill_array(self, argument: Argument, leaf: Tensor, parameter: Parameter, at: int) -> None:
        ty, is_absent = leaf.packed_type(self._planning), self._planning.fact(leaf).state == "absent"
        rank = 0 if is_absent else leaf.stored_rank(self._planning)
        if "CUtensorMap" in parameter.spelling and not parameter.is_pointer:
            return self._fill_map(argument, leaf, parameter)
        pointer, wanted_rank, index_bytes = parameter.accessed or (parameter, rank, 0)
        given = f"an array of {dtype_named(ty) if is_record(dtype_named(ty)) else ty}"
        if not pointer.is_pointer or not (is_absent or _holds(pointer, ty)):
            self._refuse(argument, given, parameter)
        if leaf.access == "Out" and not pointer.is_written:
            self._refuse(argument, "an Out, which the kernel must write", parameter)
        if is_absent:
            return
        if leaf.access == "In" and pointer.is_written:
            self._writable_inputs.append((argument, parameter, leaf, at))
        if rank != wanted_rank:
            self._refuse(argument, f"{given} of rank {rank}", parameter)
        free_axes = (1 << rank) - 1 if index_bytes or leaf.order == "F" else self._strides_passed(leaf, rank)
        label = self._label(argument, parameter)
        self.arrays.append((leaf.slot, at, pointer.alignment, index_bytes, free_axes, label))

    def _fill_map(self, argument: Argument, leaf: Tensor, parameter: Parameter) -> None:
        if not leaf.tensor_map:
            self._refuse(argument, "an array with no TensorMap in its annotation", parameter)
        if argument.field or any(slot == leaf.slot for slot, *_ in self.maps):
            raise TypeError(f"{self._label(argument, parameter)} is a tensor map, which must be one whole parameter")
        if leaf in self._specs:
            self.maps.append((leaf.slot, self._specs[leaf], argument.position))

    def _strides_passed(self, leaf: Tensor, rank: int) -> int:
        """A bit for each axis. Those that `*Lead` folds are one to an expression, which checks that they can be."""
        formulas = (each.value for each in self._call.arguments if isinstance(each.value, Formula))
        strides = (re.fullmatch(r"(.*)\.stride\((-?\d+)\)", name) for each in formulas for name in each.names())
        folded = rank - len(leaf.axes) if leaf.lead else 0
        bits = [(1 << folded) - 1] * bool(leaf.lead) + [1 << axis for axis in range(folded, rank)]
        passed = (int(match[2]) for match in strides if match and match[1] == leaf.path)
        return sum({bits[axis] for axis in passed if -len(bits) <= axis < len(bits)})


def _holds(pointer: Parameter, ty: str) -> bool:
    """Signed and unsigned integers of one width pass for each other, as they do in C."""
    size, element = dtype_named(ty).itemsize, pointer.element or pointer.lane
    if element is None:  # void, bytes or a struct
        return pointer.item_size in (0, size) and (not pointer.item_size or is_record(dtype_named(ty)))
    if element in INTEGERS:
        return ty in INTEGERS and size == dtype_named(element).itemsize and (ty == "bool_" or element != "bool_")
    return ty == element or (pointer.lane is not None and scalar_group(ty) == element)


def _number_in(parameter: Parameter) -> int:
    """Of a `Number<8>`, however the compiler spells that."""
    return int(re.findall(r"\d+", parameter.spelling)[-1])
