"""`export` and `load`: compiled kernels in one file, for machines that have no compiler."""

import contextlib
import functools
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from .._native.arrays.group import shape_and_strides
from .._native.call.request import Request, RequestObserver
from .._native.launch.executable import Executable
from .._native.launch.observer import set_observer
from ..backends import HOST, backend_for, bundled
from ..backends.base import RawProgram, Unit
from ..backends.cuda.targets import TARGET
from ..backends.kernels import compile_kernel, standalone, unit_of
from ..backends.raw_units import kernel_names
from ..codegen.compute_kernel import ComputeKernel, outline_of
from ..codegen.dialect import Dialect
from ..codegen.raw_source import RawSource
from ..errors import CompileError
from ..kernels.existing.variant import ExistingVariant
from ..kernels.recipes import KernelSignature, KernelVariant
from ..kernels.substitutes import general_parts
from ..lazy_imports import imported
from ..version import __version__
from . import bundle_file

CPU = "cpu"
_REASON = "export"


@contextlib.contextmanager
def export(path: str | os.PathLike[str], targets: Iterable[str] = ("sm_80", "sm_90", CPU)) -> Iterator[None]:
    """Writes a bundle of every kernel variant that the block uses, and its general ones, compiled for each target.

    It needs no GPU, since NumPy arrays may stand in for device ones. If the block raises, nothing is written.

        with cubepack.export("kernels.cubepack", targets=("sm_80", "sm_90", "cpu")):
            warm_up()
    """
    file, gatherer = Path(path).absolute(), _Gatherer(_checked_targets(targets))
    if file.is_dir():
        raise IsADirectoryError(f"export(): {file} is a folder")
    if not file.parent.is_dir():
        raise FileNotFoundError(f"export(): the folder {file.parent} does not exist")
    set_observer(gatherer)
    try:
        yield
    finally:
        set_observer(None)
    if not gatherer.entries:
        raise ValueError(f"export(): the block used no kernel, so {file} was not written")
    bundle_file.write(file, __version__, list(gatherer.entries.values()))


def load(path: str | os.PathLike[str]) -> None:
    """Has kernels take their code from a bundle: `cubepack.load(Path(__file__).with_name("kernels.cubepack"))`.

    That code is run, so trust a bundle as you would a module. A file that is truncated, damaged, no bundle or of a
    newer format is a ValueError.
    """
    file = Path(path).absolute()
    bundled.add(str(file), bundle_file.read(file))


def _checked_targets(targets: Iterable[str]) -> list[str]:
    if isinstance(targets, str) or not isinstance(targets, Iterable):
        raise TypeError(f"export(): targets must be a sequence such as ('sm_90', 'cpu'), not {targets!r}")
    listed = list(targets)
    for target in listed:
        if not isinstance(target, str) or not re.fullmatch(f"{CPU}|{TARGET}", target):
            raise ValueError(f"export(): a target is 'cpu', or an architecture named like 'sm_90', not {target!r}")
    if not listed:
        raise ValueError("export(): targets is empty")
    return list(dict.fromkeys(listed))


class _Gatherer(RequestObserver):
    """It compiles as it goes, so that an error comes from the call that caused it."""

    def __init__(self, targets: Sequence[str]) -> None:
        self.entries: bundled.Exported = {}
        self._targets = targets
        self._done: set[object] = set()
        self._variants: list[tuple[KernelVariant, str]] = []  # each with a target
        self._over_lists: set[KernelSignature] = set()

    def see_foreach(self, signature: KernelSignature) -> None:
        """Which table a launch takes depends on the length of the user's lists, so each variant brings both."""
        if signature not in self._over_lists:
            self._over_lists.add(signature)
            for variant, target in list(self._variants):
                if variant.recipe.signature is signature:
                    self._add_tables(variant, target)

    def see_request(self, request: Request) -> None:
        """Of a tuned kernel it takes each candidate that compiles, since the user's machine does its own tuning."""
        alternatives = [request.given(candidate) for candidate in request.candidates] or [request]
        for target in self._targets:
            errors = []
            for alternative in alternatives:
                try:
                    self._add_variant(alternative, target)
                except (ValueError, OverflowError, CompileError) as error:
                    errors.append(error)
            if len(errors) == len(alternatives):
                raise errors[0]

    def see_executable(self, executable: Executable) -> None:
        """For the kernels that have no variants."""
        if executable in self._done or not (executable in standalone or isinstance(executable.origin, tuple)):
            return
        code, name = executable.origin, executable.name
        if isinstance(code, tuple) and not code[1].wanted:  # a raw kernel's has its program first
            self.see_raw(code[1], name)
        for target in () if isinstance(code, tuple) else self._targets:
            assert isinstance(code, ComputeKernel)
            dialect = Dialect.CPU if target == CPU else Dialect.CUDA
            # Generated code is for one dialect, and a body of the user's own for either.
            if code.dialect is dialect or not outline_of(code).is_generated:
                kernel = replace(code, dialect=dialect)
                self._add(kernel, unit_of(kernel, name, _REASON), target)
        self._done.add(executable)

    def see_raw(self, source: RawSource, name: str | None) -> None:
        """One kernel, or with None all of them. A file of machine code needs no compiler."""
        for target in self._targets if source.path is None else ():
            with self._raw_programs(target) as program_of:
                (program := program_of(source, name or "RawModule")).load()
                if name:
                    program.parameters(name)
                for each in kernel_names(source, program) if not name and target != CPU else ():
                    with contextlib.suppress(CompileError):  # an overload, which nobody can ask for
                        program.parameters(each)

    def _add_variant(self, request: Request, target: str) -> None:
        """The CPU and CUDA may need different variants for one call, so the executor is asked for each."""
        variant = request.prepare(HOST if target == CPU else None).snapshot()[0]
        if isinstance(variant, ExistingVariant):
            if (variant, target) not in self._done:
                with self._raw_programs(target) as program_of:
                    variant.finder.find(program_of)
                self._done.add((variant, target))
            return
        recipe, definition = variant.recipe, request.signature.definition
        walked = (leaf for leaf in definition.leaves if leaf.is_element and recipe.planning.fact(leaf).state == "array")
        rank = max(
            (len(shape_and_strides(request.leaves[each.slot], each.site.label)[0]) for each in walked), default=0
        )
        if (variant, rank, target) in self._done:
            return
        self._add_with_tables(variant, target)
        for part in general_parts(variant.part, definition.walk.native().general_forms(rank, recipe.generator.lanes)):
            # A body need not compile at an address type that it has never had.
            with contextlib.suppress(CompileError, ValueError), warnings.catch_warnings(action="ignore"):
                self._add_with_tables(recipe.variant(part), target)
        self._done.add((variant, rank, target))

    def _add_with_tables(self, variant: KernelVariant, target: str) -> None:
        if (variant.recipe, variant.part, target) not in self._done:
            self._add(variant.kernel, variant.unit(_REASON), target)
            self._variants.append((variant, target))
            if variant.recipe.signature in self._over_lists:
                self._add_tables(variant, target)
            self._done.add((variant.recipe, variant.part, target))

    def _add_tables(self, variant: KernelVariant, target: str) -> None:
        for table in variant.new_tables() or ():
            self._add(kernel := table.generate(), table.unit(kernel), target)

    def _add(self, kernel: ComputeKernel, unit: Unit, target: str) -> None:
        backend = backend_for(HOST if target == CPU else target)
        if target == CPU:
            with self._portable():
                compile_kernel(backend, kernel, unit)
        else:
            compile_kernel(backend, kernel, unit)  # which also refuses what could not be loaded
            bundled.record(self.entries, unit, target, functools.partial(backend.compile, unit))

    @contextlib.contextmanager
    def _raw_programs(self, target: str) -> Iterator[Callable[[RawSource, str], RawProgram]]:
        """Gives a maker of programs that put what they compile into the bundle."""
        if target == CPU:
            with self._portable():
                yield backend_for(HOST).raw_program
        else:
            yield functools.partial(imported("cubepack.backends.cuda.raw").program_for, target, exported=self.entries)

    @contextlib.contextmanager
    def _portable(self) -> Iterator[None]:
        token = bundled.exported_for_cpu.set(self.entries)
        try:
            yield
        finally:
            bundled.exported_for_cpu.reset(token)
