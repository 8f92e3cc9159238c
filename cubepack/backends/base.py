"""What a back end provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from .._native.launch.executable import Executable
from .._native.values.limits import MAX_PARAMETER_BYTES
from ..codegen.compute_kernel import ComputeKernel
from ..codegen.dialect import Dialect
from ..codegen.raw_parameters import Parameter
from ..codegen.raw_source import RawSource
from ..lazy_imports import importing
from .limits import H100_MULTIPROCESSORS

if TYPE_CHECKING:
    from .workbench import Workbench

# CUfunction_attribute
MAX_THREADS, STATIC_SHARED, REGISTERS, MAX_DYNAMIC_SHARED, CARVEOUT = 0, 1, 4, 8, 9


# Tells apart the pieces of code that are made from one text of the user's, such as a kernel's variants.
Part = tuple[str | int | None, ...]


class Written(NamedTuple):
    """What the user wrote, without anything that cubepack adds to it. A bundle finds code by this."""

    code: str
    options: tuple[str, ...]
    include_dirs: tuple[str, ...]
    about: Any  # all else that decides the code, such as a signature and its constants, as JSON can hold it


class Unit(NamedTuple):
    """Source to compile. `name`, `reason` and `variant` are only for messages."""

    name: str
    source: str
    options: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()
    reason: str = "first call"
    variant: str = ""
    written: Callable[[], Written] | None = None  # asked only where bundles are in use
    part: Part = ()
    kernel: ComputeKernel | None = None  # that the source was written from
    raw: RawSource | None = None  # or the raw source that it has our lines around
    facts: Mapping[str, Any] = MappingProxyType({})  # about this source, to keep with the code in a bundle


class Artifact(NamedTuple):
    binary: bytes
    facts: dict[str, Any]  # what the back end learned when it compiled; always "synchronizes" and "log"


class Function(Protocol):
    """What a back end's `Executable` offers to Python. Attributes go by CUDA's numbers."""

    @property
    def handle(self) -> Any:
        """The `cupy.cuda.Function`."""

    def attribute(self, number: int) -> int: ...

    def set_attribute(self, number: int, value: int) -> None: ...


class RawProgram(ABC):
    """A user's own source on one device. Its kernels share its variables."""

    @property
    @abstractmethod
    def handle(self) -> Any:
        """The `cupy.cuda.Module`."""

    @abstractmethod
    def load(self) -> None:
        """Compiles and loads all of it now."""

    @abstractmethod
    def log(self, name: str | None) -> str:
        """What the compiler said when it built this kernel, or with None all of them."""

    def find(self, name: str) -> None:
        """Raises unless the code compiles and has this kernel."""
        self.kernel(name)

    @abstractmethod
    def kernel(self, name: str) -> tuple[Executable, tuple[Parameter, ...]]: ...

    def parameters(self, name: str) -> tuple[Parameter, ...]:
        return self.kernel(name)[1]

    def code(self, name: str) -> tuple[Artifact, str]:
        """The compiled module, with this kernel's own facts, and its symbol."""
        raise NotImplementedError

    def symbols(self) -> Sequence[str]:
        """Of all its kernels."""
        raise NotImplementedError

    def may_write(self, name: str, position: int) -> bool:
        """False only if the compiled kernel surely writes nothing through this pointer."""
        return True

    def is_seen_to_write(self, name: str, position: int, offset: int) -> bool:
        """True only if the compiled kernel has a write through the pointer at this offset in a parameter."""
        return False

    @abstractmethod
    def variable(self, name: str) -> Any: ...


class Backend(ABC):
    """A place to run kernels. It launches through the `Executable`s that it loads."""

    name: str
    dialect: Dialect

    @property
    @abstractmethod
    def vector_bytes(self) -> int:
        """That @elementwise moves at a time; 0 leaves dense rows to the compiler."""

    @abstractmethod
    def shared_limit(self) -> int:
        """The bytes of shared memory that a block may have."""

    def multiprocessors(self) -> int:
        """`SM_COUNT`. Where there is no GPU to ask it is an H100's, as the other limits are."""
        return H100_MULTIPROCESSORS

    def parameter_limit(self) -> int:
        """The bytes that a launch's parameters may total."""
        return MAX_PARAMETER_BYTES

    @abstractmethod
    def compile(self, unit: Unit) -> Artifact: ...

    @abstractmethod
    def load(
        self, unit: Unit, symbol: str, parameter_sizes: Sequence[int], watched: Sequence[str] | None
    ) -> Executable:
        """A generated kernel. If it is checked, `watched` names its buffers, and each launch reports its faults."""

    @abstractmethod
    def raw_program(self, source: RawSource, who: str) -> RawProgram:
        """Compiles nothing yet."""

    def workbench(self, streams: Sequence[int]) -> "Workbench":
        """For timing a launch whose arrays belong to these streams."""
        with importing:
            from .workbench import Workbench

        return Workbench()
