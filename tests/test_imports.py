"""Imports go one way: down this list, and in no circle."""

import graphlib
import re
from importlib.util import resolve_name

import pytest

from .programs import ROOT

LAYERS = [
    {"conv", "__main__"},
    {"__init__", "_moved"},
    {"api", "raw"},
    {"operators", "tools"},
    {"kernels"},
    {"backends", "layouts"},
    {"interop", "codegen", "annotations", "symbols"},
    {"elements"},
    {"_native"},
    {"errors", "switches", "lazy_imports", "version"},
]


def names_imported(text, package):
    """For each import at any depth, the modules that it may mean, the likeliest first."""
    for source, names in re.findall(r"(?m)^[ \t]*from (\.[\w.]*|cubepack[\w.]*) c?import (\([^)]*\)|.*)", text):
        base = resolve_name(source, package)
        for name in re.findall(r"(\w+)(?: as \w+)?", re.sub("#.*", "", names)):
            yield f"{base}.{name}", base
    for name in re.findall(
        r'(?m)(?:^[ \t]*c?import |(?:imported|import_module)\(f?")((?:cubepack|\{__name__\})[\w.]*)', text
    ):
        yield (name.replace("{__name__}", package),)


def imports():
    """A Cython module is two nodes, since others that cimport it see only its .pxd."""
    paths = {}
    for path in (path for suffix in ("py", "pyx", "pxd") for path in (ROOT / "cubepack").rglob(f"*.{suffix}")):
        paths[".".join(path.relative_to(ROOT).with_suffix("").parts) + ".pxd" * (path.suffix == ".pxd")] = path
    graph = {}
    for module, path in paths.items():
        package = ".".join(path.parent.relative_to(ROOT).parts)
        endings = (".pxd", "", ".__init__") if path.suffix == ".pxd" else ("", ".pxd", ".__init__")
        graph[module] = {
            next(name + ending for name in choices for ending in endings if name + ending in paths)
            for choices in names_imported(path.read_text(), package)
        }
        graph[module] |= {f"{module}.pxd"} & paths.keys()
        graph[module].discard(module)
    return graph


def test_no_module_imports_from_a_layer_above_it():
    depth = {name: at for at, layer in enumerate(LAYERS) for name in layer}
    upwards = [
        (module, other)
        for module, others in imports().items()
        for other in others
        if depth[other.split(".")[1]] < depth[module.split(".")[1]]
    ]
    assert upwards == []


def test_there_is_no_circle():
    graph = imports()
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= graph.keys()


def test_there_is_no_circle_among_the_native_packages():
    graph = {}
    for module, others in imports().items():
        if module.startswith("cubepack._native."):
            own = module.split(".")[2]
            graph.setdefault(own, set()).update({each.split(".")[2] for each in others if "._native." in each} - {own})
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("launch") < order.index("call")


@pytest.mark.parametrize(
    "line",
    ["from ..b import c", "    from ..b cimport c", "import cubepack.b", '    x = imported("cubepack.b").c'],
)
def test_each_way_to_import_is_seen(line):
    assert [choices[-1] for choices in names_imported(f"def f():\n{line}", "cubepack.a")] == ["cubepack.b"]
