"""RawModule: several kernels, and the variables that they share."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, TextIO

from ..backends import device_getter
from ..backends.kernels import Compiled, compiled_in
from ..backends.names import same_name
from ..backends.raw_units import kernel_names
from ..codegen.raw_source import RawSource, checked_source, source_from, state_of
from ..errors import NOT_FOUND, MissingNameError
from .devices import chosen_device
from .kernel import RawKernel
from .programs import Programs


class RawModule:
    """CUDA source or a compiled file with any number of kernels, used as `cupy.RawModule` is.

    For example, `RawModule(code=source).get_function("fill")((1,), (32,), (x,))`.
    """

    __module__ = "cubepack"  # pickles name it by this, wherever it is defined

    def __init__(
        self,
        *,
        code: str | None = None,
        path: str | os.PathLike[str] | None = None,
        options: Iterable[str] = (),
        backend: str = "nvrtc",
        translate_cucomplex: bool = False,
        enable_cooperative_groups: bool = False,
        name_expressions: Iterable[str] | None = None,
        jitify: bool | None = None,
    ) -> None:
        if (code is None) == (path is None):
            raise TypeError("RawModule() takes either code= or path=")
        expressions = () if name_expressions is None else name_expressions
        source = checked_source(
            "RawModule", "" if code is None else code, options, expressions, backend, translate_cucomplex, path
        )
        self._set_up(source, enable_cooperative_groups)

    def _set_up(self, source: RawSource, cooperative: bool) -> None:
        self._source, self.enable_cooperative_groups = source, cooperative
        self._kernels: dict[str, RawKernel] = {}
        self._programs = Programs(source, "RawModule")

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
    def name_expressions(self) -> tuple[str, ...] | None:
        return self._source.name_expressions or None

    @property
    def module(self) -> Any:
        """The `cupy.cuda.Module` on the current device."""
        return self._programs.on(device_getter()()).handle

    def compile(
        self, log_stream: TextIO | str | None = None, *, device: int | str | None = None, arch: str | None = None
    ) -> dict[str, Compiled] | None:
        """Compiles and loads now, by default for the current device. `log_stream` gets the compiler's output.

        With an `arch` it needs no GPU, and returns each kernel's code by name: `module.compile(arch="sm_90")["fill"]`.
        """
        program = self._programs.compile(None, log_stream, arch, device)
        if not (arch or isinstance(log_stream, str)):
            return None
        return {name: compiled_in(program, name) for name in kernel_names(self._source, program)}

    def get_function(self, name: str) -> RawKernel:
        """The RawKernel of this name: `module.get_function("fill")((1,), (32,), (x,))`.

        It compiles now only if this thread already uses a GPU, since the arrays of a call decide where it runs.
        """
        if not isinstance(name, str):
            raise TypeError(f"get_function(): name must be a string, not {type(name).__name__}")
        if name not in self._kernels:
            if "<" in name and not any(same_name(name, each) for each in self._source.name_expressions):
                raise MissingNameError(
                    f"get_function(): the template {name} is not among the name_expressions {NOT_FOUND}"
                )
            self._programs.check_early(name)
            kernel = RawKernel.__new__(RawKernel)
            kernel._set_up(self._programs, name, self.enable_cooperative_groups)
            self._kernels.setdefault(name, kernel)
        return self._kernels[name]

    def get_global(self, name: str, *, device: int | str | None = None) -> Any:
        """A `__device__` or `__constant__` variable, of which each device has its own copy.

        On a GPU it is a `cupy.cuda.MemoryPointer`, and on the CPU a NumPy array of its bytes.

            module.get_global("scale", device="cpu").view(np.float32)[0] = 2
        """
        return self._programs.on(chosen_device(device, "get_global")).variable(name)

    def __getstate__(self) -> dict[str, Any]:
        return state_of(self._source, cooperative=self.enable_cooperative_groups)

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self._set_up(source_from(state), state["cooperative"])
