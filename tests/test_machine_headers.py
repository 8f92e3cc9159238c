"""Headers that the compiler finds by itself count for the cache, and not for a bundle."""

import shlex

import numpy as np
import pytest

from cubepack import Kernel, Out, i32
from cubepack.backends.cache import includes
from cubepack.backends.cpu.compiler import find_compiler

from .programs import run_python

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


@pytest.mark.cpu
def test_so_is_one_in_a_folder_that_only_the_compiler_knows(tmp_path):
    (folder := tmp_path / "a $folder #1").mkdir()
    wrapper = tmp_path / "c++"
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join([*find_compiler(), "-isystem", str(folder)])} "$@"\n')
    wrapper.chmod(0o755)
    program = f"""
import logging, pathlib, sys, numpy as np
from cubepack import Kernel, Out, i32
logging.basicConfig(stream=sys.stdout, level="INFO", format="%(levelname)s")
for gain in sys.argv[1:]:
    pathlib.Path({str(folder / "cubepack_test_gain.h")!r}).write_text(f"#define GAIN {{gain}}")
    Kernel("gain", {{"out": Out[i32]}}, "out[0] = GAIN;", preamble={SOURCE!r}, grid=1, block=1)(out := np.zeros(1, i32))
    print(out[0])"""

    def run(*gains):
        return run_python("-c", program, *gains, CXX=wrapper, CUBEPACK_PTX="").split()

    assert run(2, 3) == ["INFO", "2", "INFO", "3"]
    assert run(3) == ["3"]
    assert run(4) == ["INFO", "4"]


@pytest.mark.cpu
def test_an_edit_during_the_compile_is_not_hidden_by_its_entry(header, monkeypatch):
    monkeypatch.delenv("CUBEPACK_PTX", raising=False)
    compiler = shlex.join([*find_compiler(), "-isystem", str(header.parent)])
    edit = f"case $* in *-MD*) echo '#define GAIN 3' > {shlex.quote(str(header))};; esac"
    (wrapper := header.with_name("c++")).write_text(f'#!/bin/sh\n{compiler} "$@" || exit\n{edit}\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("CXX", str(wrapper))
    header.write_text("#define GAIN 2\n")
    for gain in (2, 3):
        Kernel("gain", {"out": Out[i32]}, "out[0] = GAIN;", preamble=SOURCE, grid=1, block=1)(out := np.zeros(1, i32))
        assert out[0] == gain


@pytest.mark.cpu
def test_volatile_warp_code_in_such_a_header_keeps_in_step(header, monkeypatch):
    monkeypatch.delenv("CUBEPACK_PTX", raising=False)
    monkeypatch.setenv("CXX", shlex.join([*find_compiler(), "-idirafter", str(header.parent)]))
    header.write_text("__device__ void sum(volatile int* s) { for (int gap = 16; gap; gap /= 2) *s += s[gap]; }")
    body = "__shared__ int s[64]; s[UNIT_POS] = 1; __syncthreads(); if (UNIT_POS < 32) sum(s + UNIT_POS);"
    body += "if (UNIT_POS == 0) out[0] = s[0];"
    Kernel("total", {"out": Out[i32]}, body, preamble=SOURCE, grid=1, block=64)(out := np.zeros(1, i32))
    assert out[0] == 32


def test_the_local_folder_counts_only_for_this_machine(header, monkeypatch):
    monkeypatch.setattr(includes, "_LOCAL_FOLDER", str(header.parent))
    here, anywhere = set(), set()
    for gain in (2, 3):
        header.write_text(f"#define GAIN {gain}\n")
        here.add(includes.headers_digest(SOURCE, includes.with_machines_options(()), ()))
        anywhere.add(includes.headers_digest(SOURCE, (), ()))
    assert (len(here), len(anywhere)) == (2, 1)
