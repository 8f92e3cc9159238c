"""Headers that the compiler finds by itself are in the cache's key, and not in a bundle's."""

import shlex

import numpy as np
import pytest

from cubepack import Kernel, Out, i32
from cubepack.backends.cache import includes
from cubepack.backends.cpu.compiler import find_compiler

SOURCE = "#include <cubepack_test_gain.h>"


@pytest.fixture
def header(tmp_path):
    return tmp_path / "cubepack_test_gain.h"


def test_an_edit_in_a_folder_that_cxx_names_is_seen(header, monkeypatch):
    monkeypatch.delenv("CUBEPACK_PTX", raising=False)
    monkeypatch.setenv("CXX", shlex.join([*find_compiler(), "-I", str(header.parent)]))
    for gain in (2, 3):
        header.write_text(f"#define GAIN {gain}\n")
        Kernel("gain", {"out": Out[i32]}, "out[0] = GAIN;", preamble=SOURCE, grid=1, block=1)(out := np.zeros(1, i32))
        assert out[0] == gain


def test_the_local_folder_counts_only_for_this_machine(header, monkeypatch):
    monkeypatch.setattr(includes, "_LOCAL_FOLDER", str(header.parent))
    here, anywhere = set(), set()
    for gain in (2, 3):
        header.write_text(f"#define GAIN {gain}\n")
        here.add(includes.headers_digest(SOURCE, includes.with_machines_options(()), ()))
        anywhere.add(includes.headers_digest(SOURCE, (), ()))
    assert (len(here), len(anywhere)) == (2, 1)
