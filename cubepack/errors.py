"""The exceptions that are cubepack's own. Bad arguments raise Python's."""

import functools
import re
import sys
from importlib import import_module
from typing import Any, ClassVar, Self

_COMPILER, _DRIVER = "cupy.cuda.compiler", "cupy_backends.cuda.api.driver"


class _CaughtAsCupys(Exception):
    """Once a program has imported CuPy, an instance also belongs to the classes that CuPy would raise."""

    _cupy_classes: ClassVar[tuple[tuple[str, str], ...]] = ()
    _declared: ClassVar[type | None] = None  # set only on a joined class

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        found = [getattr(sys.modules.get(module), name, None) for module, name in cls._cupy_classes]
        theirs = tuple(each for each in found if isinstance(each, type) and not issubclass(cls, each))
        made: Any = cls
        if theirs and cls.__module__ == __name__:  # a user's own subclass is left as it is
            made = _joined(made, theirs)
        error: Self = super().__new__(made, *args)
        return error

    # CuPy's versions of these would come first, and they expect its own arguments.
    def __init__(self, *args: object) -> None:
        Exception.__init__(self, *args)

    def __str__(self) -> str:
        return Exception.__str__(self)

    def __repr__(self) -> str:
        return Exception.__repr__(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._declared or type(self), self.args, vars(self)


@functools.cache
def _joined(ours: type, theirs: tuple[type, ...]) -> Any:
    added = {"_msg": property(str), "status": property(_driver_status)}  # what CuPy's methods and handlers read
    return type(ours.__name__, (ours, *theirs), {"__module__": __name__, "_declared": ours, **added})


def _driver_status(error: Exception) -> int:
    """The CUresult that the message names. A failure on the CPU names none."""
    named = re.search(r"\bCUDA_ERROR_\w+", str(error))
    results = import_module("cuda.bindings.driver").CUresult
    return int(getattr(results, named[0] if named else "CUDA_ERROR_LAUNCH_FAILED", results.CUDA_ERROR_UNKNOWN))


class CompileError(_CaughtAsCupys):
    """A kernel's C++ did not compile. The message has the first errors, and `log` all that the compiler said.

    For example:

        try:
            k(x, out)
        except CompileError as error:
            print(error.log)
    """

    _cupy_classes: ClassVar[tuple[tuple[str, str], ...]] = (
        (_COMPILER, "CompileException"),
        (_COMPILER, "JitifyException"),
    )

    log = ""
    name = ""
    source = ""  # as the compiler was given it
    options: tuple[str, ...] = ()
    backend = "nvrtc"  # CuPy's `dump` prints it


class CompileWarning(UserWarning):
    """The compiler warned about a line of a kernel: `warnings.simplefilter("error", category=CompileWarning)`."""


class BackendError(RuntimeError):
    """A back end cannot be used: a compiler, a package or the driver is missing.

    For example:

        try:
            k(x, out)
        except BackendError as error:
            print(error)  # says what to install
    """


class LaunchError(_CaughtAsCupys, RuntimeError):
    """The driver refused a launch, or a kernel failed while it ran on the CPU.

    For example:

        try:
            k(x, out)
        except LaunchError as error:
            print(error)  # names the kernel and the cause
    """

    _cupy_classes = ((_DRIVER, "CUDADriverError"),)


NOT_FOUND = "(CUDA_ERROR_NOT_FOUND: named symbol not found)"  # programs look for the driver's words


class MissingKernelError(CompileError):
    """The code compiles, but has no kernel of this name."""

    _cupy_classes = LaunchError._cupy_classes


class MissingNameError(_CaughtAsCupys, ValueError):
    """A module has no variable or name expression of this name."""

    _cupy_classes = LaunchError._cupy_classes
