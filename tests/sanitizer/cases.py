"""Many small programs as the cases of one raw kernel, since each compilation is slow."""

from unittest import mock

import numpy as np
import pytest

import cubepack
from cubepack.backends.cpu.ptx import compiler

# The source route, and the two levels of the PTX route.
on_each_route = pytest.mark.parametrize("route", ["source", "debug", "optimized"])


class Cases:
    """`bodies` maps a name to C++ that sees `t`, `b`, `x`, `y` and `n`, the last a 32 that no compiler knows."""

    def __init__(self, bodies, before="", attributes=""):
        self.numbers = {name: number for number, name in enumerate(bodies)}
        cases = "\n".join(f"if (which == {self.numbers[name]}) {{\n{body}\n}}" for name, body in bodies.items())
        self.code = f"""{before}
            extern "C" __global__ void {attributes} cases(int which, int* x, int* y, int n) {{
            [[maybe_unused]] __shared__ int s[64], after[64];
            [[maybe_unused]] const int t = threadIdx.x, b = blockIdx.x;
            {cases}
            }}"""
        self.kernel = cubepack.RawKernel(self.code, "cases")
        self._twin = cubepack.RawKernel(self.code + "// which the cache must not take for the first", "cases")

    def run(self, name, route="source", blocks=1, threads=64, shared_mem=0, n=32):
        """Gives `x` and `y`, which start as zeros and lie side by side."""
        self.memory = np.zeros((2, 256), np.int32)
        kernel, most = (self._twin, 0) if route == "optimized" else (self.kernel, 10**6)
        limits = mock.patch.multiple(compiler, _MOST_TO_TRY_DEBUG=most, _MOST_IN_DEBUG=most)
        with limits, cubepack.sanitize(ptx=route != "source"):
            kernel(blocks, threads, (self.numbers[name], *self.memory, n), shared_mem)
        return self.memory

    def findings(self, name, route="source", **geometry):
        with pytest.raises(cubepack.SanitizerError) as caught:
            self.run(name, route, **geometry)
        return caught.value.findings

    def marks(self, finding):
        """The words of the `// comments` on a finding's lines."""
        lines = self.code.split("\n")
        assert {file for file, _ in finding.locations} == {"kernel.cu"}
        return {word for _, line in finding.locations for word in lines[line - 1].partition("// ")[2].split()}
