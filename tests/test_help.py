"""`help()` on each public name says what it does and shows a call, in a few lines."""

import inspect
import pydoc
import re

import numpy as np
import pytest

import cubepack
from cubepack import Batch, BoundLaunch, Kernel, RawKernel, RawModule, conv

pytestmark = pytest.mark.cpu

MOST_LINES = 15
RETURNED_BY = {"BoundLaunch": "bind", "Compiled": "compile", "Profile": "profile"}  # nobody constructs these


def public_things():
    for module in (cubepack, conv):
        for name in module.__all__:
            thing = getattr(module, name)
            if not (isinstance(thing, type) and issubclass(thing, np.generic)):
                yield module.__name__, name, thing
    for cls in (Kernel, BoundLaunch, Batch, RawKernel, RawModule):
        for name, method in inspect.getmembers(cls, inspect.isroutine):
            if callable(method) and not name.startswith("_"):
                yield cls.__name__, name, method


def faults_of(name, text):
    """Code is what stands in backticks or after the first paragraph."""
    summary, _, rest = text.partition("\n\n")
    code = "\n".join([*re.findall(r"`([^`]*)`", summary), rest])
    name = RETURNED_BY.get(name, name)
    rules = {
        "says too little": len(re.sub(r"`[^`]*`", "", summary).split()) >= 4,
        "shows no call": re.search(rf"\b{name}(\(|\[|\.\w)|(@|= ?|except ){name}\b|\({name}\):", code),
        "is too long": len(text.splitlines()) <= MOST_LINES,
    }
    return [fault for fault, holds in rules.items() if not holds]


@pytest.mark.parametrize(
    ("name", "thing"), [pytest.param(name, thing, id=f"{owner}.{name}") for owner, name, thing in public_things()]
)
def test_help_says_what_it_does_and_shows_a_call(name, thing):
    text = inspect.cleandoc(thing.__doc__ or "")
    assert faults_of(name, text) == []
    assert text.splitlines()[0] in pydoc.render_doc(thing, renderer=pydoc.plaintext)


@pytest.mark.parametrize(
    ("text", "faults"),
    [
        ("Launches it on some arrays: `k.run(x)`.", []),
        ("Launches it on some arrays, as `run` does.", ["shows no call"]),
        ("Launches it on some arrays: `k.rerun(x)`.", ["shows no call"]),
        ("`k.run(x)`", ["says too little"]),
        ("Launches it on some arrays.\n\n" + "k.run(x)\n" * MOST_LINES, ["is too long"]),
    ],
)
def test_the_rule_finds_each_fault(text, faults):
    assert faults_of("run", text) == faults
