"""The half of migrate-bundle that runs under cubepack c69b4b2, whose names these are. Takes OLD NOTES PROGRAM [ARGS].

It follows the program as an export would, but looks each piece of code up in OLD in place of compiling it.
"""

import contextlib
import json
import os
import re
import runpy
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cubepack
from cubepack._native.launch.geometry import launch_bound_for
from cubepack._native.launch.observer import set_observer
from cubepack.backends import HOST, bundled
from cubepack.backends.cpu import raw as cpu_raw
from cubepack.backends.kernels import unit_of
from cubepack.backends.names import same_name, source_name
from cubepack.codegen.raw_parameters import _DESCRIPTION
from cubepack.elements import dtype_named
from cubepack.kernels import foreach, pickling
from cubepack.tools import bundle_file, bundles

TODAY = runpy.run_path(str(Path(__file__).resolve().parent.parent / "cubepack" / "codegen" / "written.py"))
KERNEL_FACTS = ("synchronizes", "static_shared_bytes", "uses_extern_shared", "launch_bound")


def written_recipe(recipe: Any) -> Any:
    definition, planning, arguments = recipe.signature.definition, recipe.planning, {}
    for leaf in (leaf for param in definition.params for leaf in param.leaves()):
        state, _, _, value = planning.fact(leaf)
        has_rank = leaf.kind == "tensor" and state != "absent"
        plain = {"constant": value, "new": "array"}.get(state, state)
        arguments[leaf.path] = leaf.stored_rank(planning) if has_rank else plain
    types = {variable: dtype_named(ty) for variable, ty in planning.types.items()}
    state = pickling.state_of(definition.source, {"address_type": None, "block": None})
    return TODAY["written_variant"](state, pickling._encode, types, arguments)


def walk_form(form: Any) -> int:
    if not form.reduced:
        return int((form.rank - 1) << 4 | form.route)
    diagonal = form.rank - 2
    return int(4 * (diagonal * (diagonal + 1) // 2 + form.reduced - 1) + 2 * form.columns + form.vectorized)


def target_name(stored: str) -> str:
    return stored if stored.startswith("sm_") else "cpu"


class Probe(bundles._Gatherer):
    def __init__(self, old: Path) -> None:
        self.old = {(entry.key, entry.target): entry for entry in bundle_file.read(old)[1]}
        super().__init__(sorted({target_name(target) for _, target in self.old}))
        self.notes: dict[str, tuple[dict[str, Any], Callable[[], str]]] = {}
        self.looked_up: list[tuple[Any, Sequence[str], Any]] = []  # by the raw kernel in hand

    def note(self, unit: Any, names: Sequence[str], target: str, written: Any, part: Any, **facts: Any) -> Any:
        """With no `part`, the entry was reached but is not needed any more. Gives the note's facts."""
        key = bundled.key_of(unit, names)[0]
        for each in (each for other, each in self.old if other == key and target == target_name(each)):
            note = {"key": key, "target": each, "written": written, "part": part, "folder": os.getcwd()}
            kept = {**note, "facts": facts}, lambda: bundled.key_of(unit, names)[0]
            facts = self.notes.setdefault(json.dumps(note), kept)[0]["facts"]
        return facts

    def _add_variant(self, request: Any, target: str) -> None:
        variant = request.prepare(HOST if target == "cpu" else None).snapshot()[0]
        if (variant, target) in self._done:
            return
        self._done.add((variant, target))
        form, written = variant.form, written_recipe(variant.recipe)
        threads = None if target == "cpu" else form.threads
        part = "variant", form.wide, form.checked, threads, form.one_axis, walk_form(form)
        self.note(unit_of(variant.kernel, variant.name, ""), (), target, written, part)
        for table in foreach._new_tables(variant, foreach._LONG_TABLE) or ():
            part = "table", form.wide, threads, 8 * table.words
            self.note(unit_of(table.generate(), variant.name, ""), (), target, written, part)

    def _add(self, kernel: Any, name: str, target: str) -> None:
        if kernel.body._scaffold is None:
            x, y, z = kernel.cube_dim
            part = "compute kernel", None if target == "cpu" else launch_bound_for(x * y * z)
            self.note(unit_of(kernel, name, ""), (), target, TODAY["written_compute_kernel"](kernel), part)

    def look_up(self, entries: Any, unit: Any, names: Sequence[str], target: str, build: Any) -> Any:
        """Stands in for `bundled.record`."""
        if not (entry := self.old.get((bundled.key_of(unit, names)[0], target))):
            raise cubepack.BackendError("it is not in the bundle")
        self.looked_up.append((unit, names, entry.artifact()))
        return f"{entry.key} {target}", entry.artifact()

    def _add_raw(self, source: Any, name: str, target: str) -> None:
        self.looked_up.clear()
        with contextlib.suppress(cubepack.BackendError):
            super()._add_raw(source, name, target)
        about = {"names": source.name_expressions, "cucomplex": source.translate_cucomplex, "backend": source.backend}
        written = source.code, source.options, (), about
        if target == "cpu":
            return self._note_raw_for_cpu(written, source_name(name))
        for at, (unit, names, _) in enumerate(self.looked_up):
            described = re.findall(r"(?m)^CUBEPACK_DESCRIBE\(\d+, (.*)\)$", unit.source)
            part = ["module"] if not at else ["types"] if len(described) > 1 else ["types", *described]
            self.note(unit, names, target, written, part, described=described)

    def _note_raw_for_cpu(self, written: Any, name: str) -> None:
        """The release built a kernel alone. If it used variables, it then surveyed the module and built all of it."""
        if not self.looked_up:
            return
        (alone, _, (binary, facts)), *others = self.looked_up
        uses_variables = bool(cpu_raw._variables_in(binary))
        entry = {fact: facts[fact] for fact in KERNEL_FACTS}
        entry |= {"parameters": re.findall(_DESCRIPTION, binary)[0][1].decode(), "uses_variables": uses_variables}
        common = {"unexported": [], "variable_length_arrays": facts["variable_length_arrays"]}
        if not uses_variables:
            entries = {"cubepack_entry_0": entry}
            self.note(alone, (), "cpu", written, ["alone", name], described=[name], entries=entries, **common)
        elif len(others) == 2:
            (survey, _, _), (whole, _, _) = others
            described = re.findall(r"(?m)^CUBEPACK_EXPORT_THREADS\(.*kernel_among\(&(.*)\)\)$", whole.source)
            noted = self.note(whole, (), "cpu", written, ["module"], described=described, entries={}, **common)
            number = next(at for at, each in enumerate(described) if same_name(each, name))
            noted["entries"][f"cubepack_entry_{number}"] = entry
            for spent in (alone, survey):
                self.note(spent, (), "cpu", written, None)

    def unchanged_notes(self) -> list[dict[str, Any]]:
        """The new keys are made afterwards, from the headers as they are by then."""
        kept = []
        for note, key_now in self.notes.values():
            with contextlib.suppress(FileNotFoundError), contextlib.chdir(note["folder"]):
                kept += [note] * (key_now() == note["key"])
        return kept


def main() -> None:
    old, notes, *sys.argv = sys.argv[1:]
    cubepack.load(old)
    set_observer(probe := Probe(Path(old)))
    bundled.record = probe.look_up
    cubepack.export = lambda *args, **kwargs: contextlib.nullcontext()  # the export's own script must write nothing
    sys.path[0] = str(Path(sys.argv[0]).resolve().parent)
    try:
        runpy.run_path(os.path.abspath(sys.argv[0]), run_name="__main__")
    except SystemExit as end:
        if end.code:
            raise
    Path(notes).write_text(json.dumps(probe.unchanged_notes()))


if __name__ == "__main__":
    main()
