"""All that operators and tools may know of a kernel object. They never import `Kernel`, which imports them."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from .._native.call.dispatch import Dispatcher
from .._native.call.prepared import PreparedCall
from .._native.call.steering import Steering
from ..switches import is_on
from .definition import Definition
from .names import listed
from .recipes import KernelSignature
from .source import Source

_GEOMETRY = {"grid": None, "block": None, "cluster": None, "cooperative": False}
DEFAULT_SETTINGS: Mapping[str, Any] = {**_GEOMETRY, "address_type": None, "checked": False, "pdl": False}


class Handle:
    """A kernel from the inside. `kernel` is the user's object, to call, bind and pickle."""

    def __init__(self, kernel: Dispatcher) -> None:
        self.kernel = kernel
        self.signature: KernelSignature = kernel._signature  # shared with every twin that `using` makes
        self.definition: Definition = self.signature.definition
        self.name = self.definition.name

    @property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        """Those that a caller passes. A tuned kernel's leave out the constants that it chooses."""
        return inspect.signature(self.kernel).parameters

    @property
    def settings(self) -> dict[str, Any]:
        """The options that `using` can change, as they are now."""
        return {**self.kernel._settings, **dict(zip(("grid", "block"), self.kernel._geometry or (), strict=False))}

    @property
    def scratch(self) -> tuple[str, ...]:
        """The names of a tuned kernel's scratch outputs, whose shapes may depend on its choice."""
        return getattr(self.kernel._steering, "scratch", ())

    @property
    def headers(self) -> str:
        """A digest of the user's headers, as the loaded variants saw them."""
        return self.signature._headers

    @property
    def may_read_position(self) -> bool:
        """False only if the user's code surely cannot tell which element, thread or launch it runs for."""
        code = self.definition.source.read()
        return code.may_read_index or code.may_read_geometry

    def prepare(self, args: Sequence[Any], kwargs: Mapping[str, Any], *, ahead: bool = False) -> PreparedCall:
        """Checks and packs a call, but launches nothing. With `ahead` it is planned for a GPU, and needs none."""
        return self.kernel._prepare(tuple(args), dict(kwargs), ahead)

    def using(self, **changes: Any) -> "Handle":
        """A twin with other settings, which shares the compiled code and is never steered."""
        return configured(Dispatcher.__new__(Dispatcher), self.signature, {**self.settings, **changes})

    def redefined(self, source: Source) -> "Handle":
        """Another kernel with the same settings."""
        return configured(Dispatcher.__new__(Dispatcher), KernelSignature(Definition(source)), self.settings)

    def steer(self, steering: Steering) -> None:
        """From now on, `steering` chooses some arguments or settings of each call."""
        self.kernel._steer(steering)


def configured(blank: Dispatcher, signature: KernelSignature, settings: dict[str, Any]) -> Handle:
    """Initializes a kernel object that has only been allocated."""
    names, walk = signature.definition.names, signature.definition.walk
    if walk.native().sets_geometry and any(settings[option] != default for option, default in _GEOMETRY.items()):
        raise TypeError(f"{signature.name}() is a reduction, which chooses its own grid and block")
    if signature.definition.call and settings["checked"]:
        raise TypeError(f"{signature.name}() is a Global, whose pointers checked= cannot watch; use sanitize()")

    def extents(option: str) -> tuple[object, ...] | None:
        if settings[option] is None:
            return None
        terms = listed(settings[option])
        if any(map(callable, terms)):
            raise TypeError(
                f"{signature.name}(): {option} cannot be a function; write an expression, such as "
                '"cdiv(N, BLOCK)", or work it out first and call k[grid, block](...)'
            )
        for term in terms:
            names.refuse_symbol(term, option)
        return tuple(names.expression(term, option) if isinstance(term, str) else term for term in terms)

    grid, block, cluster = map(extents, ("grid", "block", "cluster"))
    formulas = (names.formula(term, "block") for term in listed(settings["block"]) if isinstance(term, str))
    blank._configure(
        signature,
        settings,
        grid,
        walk.block() if block is None else block,
        cluster,
        settings["address_type"],
        settings["checked"] or is_on("CUBEPACK_CHECKED"),
        settings["cooperative"],
        settings["pdl"],
        block is not None and all(map(names.is_constant, formulas)),
        signature.definition.min_blocks is not None,
    )
    return Handle(blank)
