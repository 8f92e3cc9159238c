"""RawKernel. A call is native from end to end; these are the cold methods."""

import copyreg
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TextIO

from .._native.arrays.dynamo import untraced
from .._native.launch.executable import Executable
from .._native.launch.vectorcall import enable_vectorcall
from .._native.raw.kernel import RawDispatcher
from ..backends import HOST, device_getter
from ..backends.base import CARVEOUT, MAX_DYNAMIC_SHARED, MAX_THREADS, REGISTERS, STATIC_SHARED
from ..backends.kernels import Compiled, compiled_in
from ..backends.templates import advising_of_templates
from ..codegen.raw_parameters import Parameter, check_alike
from ..codegen.raw_source import checked_source, source_from, state_of
from .attributes import Attribute, current_function
from .devices import chosen_device, likely_device
from .programs import Programs

if TYPE_CHECKING:
    from ..tools.sanitizer.results import Profile


@enable_vectorcall
class RawKernel(RawDispatcher):
    """A `__global__` function, called as `cupy.RawKernel` is: `k(grid, block, args, shared_mem=0)`.

    Arguments are checked against the function's own parameter types. NumPy arrays run it on the CPU.
    A call also takes `stream=`, `cluster=` and `pdl=`, and for a kernel with no arrays `device=`, a number or "cpu".

        fill = RawKernel('extern "C" __global__ void fill(float* x) { x[threadIdx.x] = 1; }', "fill")
        fill((1,), (32,), (x,))
    """

    __module__ = "cubepack"  # pickles name it by this, wherever it is defined

    max_threads_per_block = Attribute(MAX_THREADS)
    shared_size_bytes = Attribute(STATIC_SHARED)
    const_size_bytes = Attribute(2)
    local_size_bytes = Attribute(3)
    num_regs = Attribute(REGISTERS)
    ptx_version = Attribute(5)
    binary_version = Attribute(6)
    cache_mode_ca = Attribute(7)
    max_dynamic_shared_size_bytes = Attribute(MAX_DYNAMIC_SHARED)
    preferred_shared_memory_carveout = Attribute(CARVEOUT)

    def __init__(
        self,
        code: str,
        name: str,
        options: Iterable[str] = (),
        backend: str = "nvrtc",
        *,
        translate_cucomplex: bool = False,
        enable_cooperative_groups: bool = False,
        jitify: bool | None = None,
    ) -> None:
        if not isinstance(name, str):
            raise TypeError(f"RawKernel(): name must be a string, not {type(name).__name__}")
        templates = [name] if "<" in name else []
        source = checked_source("RawKernel", code, options, templates, backend, translate_cucomplex)
        self._set_up(Programs(source, name), name, enable_cooperative_groups)

    def _set_up(self, programs: Programs, name: str, cooperative: bool) -> None:
        self._configure(name, cooperative)
        self._programs, self._source, self.__name__ = programs, programs.source, name

    @property
    def code(self) -> str:
        return self._source.code

    @property
    def file_path(self) -> str | None:
        return self._source.path

    @property
    def backend(self) -> str:
        return self._source.backend

    @property
    def options(self) -> tuple[str, ...]:
        return self._source.options

    @property
    def attributes(self) -> dict[str, int]:
        names = [name for name, value in vars(RawKernel).items() if isinstance(value, Attribute)]
        return {name: getattr(self, name) for name in names}

    @property
    def kernel(self) -> Any:
        """The `cupy.cuda.Function` on the current device."""
        return current_function(self).handle

    def compile(
        self, log_stream: TextIO | str | None = None, *, device: int | str | None = None, arch: str | None = None
    ) -> Compiled | None:
        """Compiles and loads now, by default for the current device. `log_stream` gets the compiler's output.

        With an `arch` it needs no GPU, and returns the code with its figures: `k.compile(arch="sm_90").registers`.
        """
        program = self._programs.compile(self.name, log_stream, arch, device)
        if arch or isinstance(log_stream, str):
            return compiled_in(program, self.name)
        self._executable(chosen_device(device, self.name))
        return None

    def profile(self, /, *args: Any, **kwargs: Any) -> "Profile":
        """Runs this call under the sanitizer, and counts each line's sectors and bank conflicts.

        For example, `print(k.profile(grid, block, args))`.
        """
        from ..tools.sanitizer import profile_of  # the package has imported it

        return profile_of(self.name, lambda: self(*args, **kwargs))

    @untraced
    def _load(self, device: int) -> tuple[Executable, tuple[Parameter, ...]]:
        with advising_of_templates(self._source, self.name):
            executable, parameters = self._programs.on(device).kernel(self.name)
        executable.origin = self._programs.on(device), self._source, parameters
        if self._signature is not None:
            check_alike(self.name, self._signature.parameters, parameters)
        return executable, parameters

    @untraced
    def _likely_device(self, args: tuple[Any, ...]) -> int:
        device = likely_device(args)
        # NumPy arrays may be values, and machine code runs only on a GPU.
        is_machine_code = self.file_path is not None and not self.file_path.endswith(".ptx")
        return device_getter()() if device == HOST and is_machine_code else device

    @untraced
    def _device_getter(self) -> Callable[[], int]:
        return device_getter()

    @untraced
    def _write_finder(self) -> Callable[[int, int], bool]:
        programs, name = self._programs, self.name
        return functools.cache(untraced(lambda position, device: programs.on(device).may_write(name, position)))

    def __repr__(self) -> str:
        return f"<cubepack.RawKernel {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        state = state_of(self._source, name=self.name, cooperative=self.enable_cooperative_groups)
        return copyreg.__newobj__, (type(self),), state  # type: ignore[attr-defined]

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self._set_up(Programs(source_from(state), state["name"]), state["name"], state["cooperative"])
