"""Running a script so that each kernel it uses is also compiled for every architecture."""

import ast
import dataclasses
from pathlib import Path
from unittest import mock

from cubepack import ComputeKernel, Dialect, Kernel, RawKernel, RawModule
from cubepack.backends import backend_for
from cubepack.backends.base import Unit
from cubepack.backends.cuda.nvrtc import compile_for_cuda
from cubepack.backends.kernels import compile_kernel, unit_of
from cubepack.conv import operations


def architectures():
    from cuda.bindings import nvrtc

    _, supported = nvrtc.nvrtcGetSupportedArchs()
    return [f"sm_{number}" for number in sorted({75, 80, 90, max(supported)})]


def compile_everywhere(kernel, args=(), kwargs=None):
    is_generated = isinstance(kernel, Kernel)
    code = str(kernel.compile("sm_90", *args, **kwargs or {}).kernel) if is_generated else getattr(kernel, "code", "")
    for arch in architectures():
        if "CUtensorMap" in code and int(arch[3:]) < 90:
            continue
        if is_generated:
            ptx = kernel.compile(arch, *args, **kwargs or {}).ptx
        elif isinstance(kernel, ComputeKernel):
            for_cuda = dataclasses.replace(kernel, dialect=Dialect.CUDA)
            ptx = compile_kernel(backend_for(arch), for_cuda, unit_of(for_cuda, kernel.kernel_name, "a test")).ptx
        else:
            unit, names = Unit("raw", kernel.code, kernel.options), getattr(kernel, "name_expressions", None)
            ptx = compile_for_cuda(unit, arch, names or ())[1].facts["ptx"]
        assert f".target {arch}" in ptx and ".entry" in ptx


def _first(argument):
    return argument[0] if isinstance(argument, list | tuple) else argument


class Watcher:
    """A `Kernel` is compiled for its arguments, so its calls have to be seen."""

    def __init__(self):
        self.seen = set()

    def watched(self, function, site):
        method = getattr(function, "__name__", None)
        kernel = function.__self__ if method in ("bind", "foreach") else function
        if not isinstance(kernel, Kernel) or (kernel, site) in self.seen:
            return function

        def call(*args, **kwargs):
            result = function(*args, **kwargs)
            if method == "foreach":
                args, kwargs = [*map(_first, args)], {name: _first(value) for name, value in kwargs.items()}
            compile_everywhere(kernel, args, kwargs)
            self.seen.add((kernel, site))
            return result

        return call

    def watching_conv(self):
        def watched_plan(*args, plan_for=operations.plan_for):
            plan = plan_for(*args)
            return plan._replace(kernel=self.watched(plan.kernel, None))

        return mock.patch.object(operations, "plan_for", watched_plan)

    def names(self):
        return {kernel.__name__ for kernel, _ in self.seen}


class _Rewriter(ast.NodeTransformer):
    def visit_Call(self, node):
        self.generic_visit(node)
        site = ast.Constant((node.end_lineno, node.end_col_offset))
        node.func = ast.Call(ast.Name("_watched", ast.Load()), [node.func, site], [])
        return node

    def visit_Assert(self, node):
        """The recording driver computes nothing, and other tests check the results."""
        return ast.Expr(self.visit(node.test))


def run_script(path):
    """Prints the name of each kernel compiled."""
    watcher = Watcher()
    tree = ast.fix_missing_locations(_Rewriter().visit(ast.parse(Path(path).read_text())))
    names = {"__name__": "__main__", "__file__": path, "_watched": watcher.watched}
    with watcher.watching_conv():
        exec(compile(tree, path, "exec"), names)
    compiled = watcher.names()
    for name, value in names.items():
        if isinstance(value, ComputeKernel | RawKernel | RawModule):
            compile_everywhere(value)
            compiled.add(name)
        elif isinstance(value, Kernel):
            assert value.__name__ in compiled, f"{name} is never called, so it was not compiled"
    print("compiled:", *sorted(compiled))
