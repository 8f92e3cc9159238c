"""Imports go one way: down this list, and in no circle."""

import graphlib
import re
from importlib.util import resolve_name

from .programs import ROOT

LAYERS = [
    {"conv", "__main__"},
    {"__init__", "_moved"},
    {"operators", "tools"},
    {"kernels", "raw"},
    {"backends", "layouts"},
    {"interop", "codegen", "annotations", "symbols"},
    {"elements"},
    {"_native"},
    {"errors", "switches", "lazy_imports"},
]


def imports():
    """What each module imports as it loads. An import inside a function is how a feature is loaded on first use."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): path
        for suffix in ("py", "pxd")
        for path in (ROOT / "cubepack").rglob(f"*.{suffix}")
    }
    graph = {}
    for module, path in paths.items():
        graph[module] = set()
        for source, names in re.findall(r"(?m)^from (\.[\w.]*) c?import (\([^)]*\)|.*)", path.read_text()):
            base = resolve_name(source, module.rpartition(".")[0])
            for name in re.findall(r"(\w+)(?: as \w+)?", re.sub("#.*", "", names)):
                choices = f"{base}.{name}", f"{base}.{name}.__init__", base, f"{base}.__init__"
                graph[module].add(next((each for each in choices if each in paths), base))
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
