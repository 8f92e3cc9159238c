"""The CPU as a `Backend`."""

from collections.abc import Sequence

from ...codegen.dialect import Dialect
from ...codegen.raw_source import RawSource
from ..base import Artifact, Backend, Unit
from ..limits import H100_SHARED_BYTES
from .module import CpuKernel, compile_for_cpu, load_on_cpu
from .raw import CpuRawProgram
from .routes import always_ptx


class CpuBackend(Backend):
    name = "CPU"
    dialect = Dialect.CPU

    @property
    def vector_bytes(self) -> int:
        """With every launch on the PTX route, walks are planned as for a GPU."""
        return 16 if always_ptx() else 0

    def shared_limit(self) -> int:
        return H100_SHARED_BYTES

    def compile(self, unit: Unit) -> Artifact:
        return compile_for_cpu(unit)[1]

    def load(self, unit: Unit, symbol: str, parameter_sizes: Sequence[int], watched: Sequence[str] | None) -> CpuKernel:
        module = load_on_cpu(unit)
        kernel = module.executable(unit.name, module.facts.get("entry", "cubepack_entry"), checked=watched is not None)
        if watched is not None:
            kernel.watch = module.fault_watch(unit.name, watched)
        return kernel

    def raw_program(self, source: RawSource, who: str) -> CpuRawProgram:
        return CpuRawProgram(source, who)
