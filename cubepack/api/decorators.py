"""`@kernel`, `@elementwise` and `@reduction`."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeAlias, Unpack, overload

from ..kernels.existing.declaration import Global
from ..kernels.introspection import annotations_of, returned_origin
from ..kernels.walks.elementwise import ElementWalk
from ..kernels.walks.grid import Walk
from ..lazy_imports import imported
from .kernel import Kernel, Options, read_code

_Function: TypeAlias = Callable[..., str | Path | Global]


@overload
def kernel(function: _Function, /, **options: Unpack[Options]) -> Kernel: ...
@overload
def kernel(**options: Unpack[Options]) -> Callable[[_Function], Kernel]: ...
def kernel(function: _Function | None = None, /, **options: Unpack[Options]) -> Kernel | Callable[[_Function], Kernel]:
    """Makes a kernel of a function that returns its C++ body. Arrays are tensors in the body.

    `over=` runs the body once for each element, with `i` and `pos`. `grid=` and `block=` give CUDA's geometry instead,
    as ints or expressions such as "cdiv(N, 256)". `require=` adds conditions, `shared=` arrays in shared memory, and
    `preamble=` device functions.

        @kernel(over="out")
        def flip(x: In[T, N], out: Out[T, N] = NEW) -> str:
            return "out(i) = x(N - 1 - i);"

        y = flip(x)
    """
    return _decorate(function, options, Walk)


@overload
def elementwise(function: _Function, /, **options: Unpack[Options]) -> Kernel: ...
@overload
def elementwise(**options: Unpack[Options]) -> Callable[[_Function], Kernel]: ...
def elementwise(
    function: _Function | None = None, /, **options: Unpack[Options]
) -> Kernel | Callable[[_Function], Kernel]:
    """Like `kernel`, but arrays broadcast by NumPy's rules, and the body sees one element of each.

    For example:

        @elementwise
        def axpy(a: Scalar[T], x: In[T], y: In[T], out: Out[T] = NEW) -> str:
            return "out = a * x + y;"

        z = axpy(2.0, x, y)
    """
    return _decorate(function, options, ElementWalk)


def reduction(
    *, combine: str, identity: str, finish: str | None = None, acc: str | None = None, **options: Unpack[Options]
) -> Callable[[_Function], Kernel]:
    """Makes a kernel that joins a value for each element along `axis=`. Inputs broadcast as in `elementwise`.

    The function returns the C++ expression for one element. `combine` joins `a` and `b` in any order, starting from
    `identity`. `finish` stores `a`, and sees `count`. `acc` is their type, by default `Acc` of the first output's.

        @reduction(combine="a + b", identity="0", finish="out = sqrt(a);")
        def norm(x: In[T], out: Out[T] = NEW) -> str:
            return "x * x"

        norm(x, axis=1, keepdims=True)
    """
    optional = {part: code for part, code in (("finish", finish), ("acc", acc)) if code is not None}
    rules = {"combine": combine, "identity": identity, **optional}
    return _decorator(options, imported("cubepack.kernels.walks.reduction").ReductionWalk, rules)


def _decorate(function: _Function | None, options: Options, walk: type[Walk]) -> Kernel | Callable[[_Function], Kernel]:
    decorate = _decorator(options, walk, {})
    return decorate if function is None else decorate(function)


def _decorator(options: Options, walk: type[Walk], rules: Mapping[str, str]) -> Callable[[_Function], Kernel]:
    def decorate(function: _Function) -> Kernel:
        if not inspect.isfunction(function):
            raise TypeError(f"a kernel is made of a function, not {function!r}; options go by keyword")
        name, hints = function.__name__, annotations_of(function)
        parameters = list(inspect.signature(function).parameters.values())
        for parameter in parameters:
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise TypeError(f"{name}(): {parameter} is not allowed; a kernel has a fixed list of parameters")
            if parameter.name not in hints:
                raise TypeError(f"{name}(): {parameter.name} has no annotation")
        # Each argument is its own name, so that an f-string that mentions a parameter gives valid C++.
        returned = function(
            *(p.name for p in parameters if p.kind is not p.KEYWORD_ONLY),
            **{p.name: p.name for p in parameters if p.kind is p.KEYWORD_ONLY},
        )
        made, file = Kernel.__new__(Kernel), function.__code__.co_filename
        annotated = [p.replace(annotation=hints[p.name]) for p in parameters]
        if isinstance(returned, Global):
            made._define_global(name, annotated, returned, walk, options, file)
        else:
            body, origin = read_code(returned, name, "body", file)
            if isinstance(returned, str):
                origin = returned_origin(body, function.__code__)
            read = {part: read_code(code, name, part, file) for part, code in rules.items()}
            made._define(name, annotated, body, origin, walk, options, read)
        vars(made).update(__doc__=function.__doc__, __module__=function.__module__, __qualname__=function.__qualname__)
        return made

    return decorate
