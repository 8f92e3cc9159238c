"""A changed header gives new code, however it is reached."""

import logging

import numpy as np
import pytest

from cubepack import Kernel, Out, i64
from cubepack.backends import cache
from cubepack.backends.cache.includes import headers_digest

QUOTED = "#define S_(...) #__VA_ARGS__\n#define S(x) S_(x)\n"
# The source, its options, other files, and the header that then changes or appears. `a` and `b` are searched.
ROUTES = {
    "direct": ('#include "v.h"', [], {}, "a/v.h"),
    "angled": ("  #  include<sub/v.h>", [], {}, "b/sub/v.h"),
    "nested": ('#include "sub/o.h"', [], {"a/sub/o.h": '#include "../../c/v.h"'}, "c/v.h"),
    "in a cycle": ('#include "o.h"', [], {"a/o.h": '#include "o.h"\n#include "v.h"'}, "a/v.h"),
    "shadowing": ('#include "v.h"', [], {"b/v.h": "1"}, "a/v.h"),
    "next": ("#include <v.h>", [], {"a/v.h": "#include_next <v.h>"}, "b/v.h"),
    "probed": ('#if __has_include("v.h")\n#endif', [], {}, "a/v.h"),
    "spliced": ('#inc\\\nlude /* why */ "v.h"', [], {}, "a/v.h"),
    "after a false comment": ('auto s = R"(\n/*)";\n#include "v.h"\n/* */', [], {}, "a/v.h"),
    "byte order mark": ('#include "o.h"', [], {"a/o.h": '\ufeff#include "v.h"\r\n'}, "a/v.h"),
    "-I": ("#include <v.h>", ["-Ic"], {}, "c/v.h"),
    "--include-path": ("#include <v.h>", ["--include-path", "c"], {}, "c/v.h"),
    "--pre-include": ("", ["--pre-include=v.h"], {}, "a/v.h"),
    "macro": ('#define NAME "v.h"\n#include NAME', [], {}, "a/v.h"),
    "macro in an option": ("#include NAME", ["-DNAME=<v.h>"], {}, "a/v.h"),
    "macro in a header": ('#include "o.h"\n#include NAME', [], {"a/o.h": '#define NAME "v.h"'}, "a/v.h"),
    "stringized": (QUOTED + "#include S(NAME.h)", ["-DNAME=v"], {}, "a/v.h"),
    "pasted": (QUOTED + "#define CAT(a, b) a ## b\n#include S(CAT(su, b)/v.h)", [], {}, "b/sub/v.h"),
    "angled by a macro": ("#define STD(name) <sub/name>\n#include STD(v.h) // why", [], {}, "a/sub/v.h"),
    "either definition": ('#if A\n#define N "o.h"\n#else\n#define N "v.h"\n#endif\n#include N', [], {}, "a/v.h"),
    "probed by a macro": ('#define N "v.h"\n#if __has_include(N)\n#endif', [], {}, "a/v.h"),
    "defined by a computed header": (
        '#define O "o.h"\n#include O\n#include V',
        [],
        {"a/o.h": '#define V "v.h"'},
        "a/v.h",
    ),
}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


@pytest.mark.parametrize("route", ROUTES)
def test_the_digest_follows_a_header(route, tmp_path, monkeypatch):
    source, options, files, changing = ROUTES[route]
    monkeypatch.chdir(tmp_path)

    def digest_after(name, text):
        write(tmp_path / name, text)
        digest, complete = headers_digest(source, options, [tmp_path / "a", tmp_path / "b"])
        assert complete
        return digest

    for name, text in files.items():
        write(tmp_path / name, text)
    digests = [digest_after("a/unrelated.h", ""), digest_after(changing, "1"), digest_after(changing, "2")]
    assert len(set(digests)) == 3
    assert digest_after("a/unrelated.h", "changed") == digests[-1]


def test_a_header_linked_into_two_folders_includes_from_both(tmp_path):
    write(tmp_path / "a/o.h", '#include "v.h"')
    write(tmp_path / "b/v.h", "1")
    (tmp_path / "b/o.h").symlink_to(tmp_path / "a/o.h")
    source = '#include "a/o.h"\n#include "b/o.h"'
    before = headers_digest(source, [], [tmp_path])
    write(tmp_path / "b/v.h", "2")
    assert headers_digest(source, [], [tmp_path]) != before


@pytest.mark.parametrize(
    ("preamble", "stored"),
    [
        ('#include "outer.h"', True),
        (QUOTED + "#define NAME outer\n#include S(NAME.h)", True),
        (QUOTED + "#include S(__cplusplus.h)", False),
    ],
    ids=["named", "by a macro", "by the compiler's macro"],
)
def test_a_kernel_defined_again_sees_its_changed_header(backend, preamble, stored, tmp_path, monkeypatch, caplog):
    def run():
        caplog.clear()
        k = Kernel("k", {"out": Out[i64]}, "out[i] = VALUE;", over="out", preamble=preamble, include_dirs=[tmp_path])
        backend.run(k, out := np.zeros(1, i64))
        return out[0], sum(message.startswith("compiled") for message in caplog.messages)

    monkeypatch.setenv("CUBEPACK_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_artifacts", {})
    caplog.set_level(logging.INFO, "cubepack")
    compiles = 1 if backend.executes else 2
    for name in ("outer.h", "201703L.h"):
        write(tmp_path / name, '#include "inner.h"')
    for value in (1, 2):
        write(tmp_path / "inner.h", f"#define VALUE {value}")
        assert run() == (value, compiles)
    assert run() == (2, 0 if stored else compiles)
    assert len(cache.store.entries()) == 2 * compiles * stored


def test_code_whose_header_changed_while_it_compiled_is_not_kept(tmp_path, monkeypatch):
    def fetch(build):
        unit = cache.Unit("k", '#include "v.h"', include_dirs=(str(tmp_path),))
        return cache.compiled(unit, "", "", [], lambda: cache.Artifact(build(), {}))[1].binary

    def edit_then_build():
        header.write_text("edited")
        return header.read_bytes()

    monkeypatch.setenv("CUBEPACK_CACHE_DIR", str(tmp_path / "cache"))
    (header := tmp_path / "v.h").write_text("original")
    assert fetch(edit_then_build) == b"edited"
    header.write_text("original")
    assert fetch(header.read_bytes) == b"original"


@pytest.mark.parametrize("source", ["#define A B\n#define B A\n#include A", "#include UNKNOWN(v.h)"])
def test_a_macro_that_cannot_be_followed_is_reported(source):
    assert not headers_digest(source, [], [])[1]
    assert headers_digest("#ifdef HOOK\n#include HOOK\n#endif\n/*\n# include the rest\n*/", [], [])[1]


@pytest.mark.parametrize("route", ["folder", "option", "absolute", "forced"])
def test_a_header_may_start_with_a_byte_order_mark(backend, route, tmp_path):
    write(tmp_path / "sub/outer.h", '\ufeff#pragma once\r\n#include "../inner.h"\r\n')
    write(tmp_path / "inner.h", "\ufeffconstexpr int value = __LINE__ + 6;")
    given = {
        "folder": {"preamble": '#include "sub/outer.h"', "include_dirs": [tmp_path]},
        "option": {"preamble": "#include <outer.h>", "options": [f"-I{tmp_path}/sub"]},
        "absolute": {"preamble": f'#include "{tmp_path}/sub/outer.h"'},
        "forced": {"options": [f"--pre-include={tmp_path}/sub/outer.h"]},
    }
    backend.run(Kernel("k", {"out": Out[i64]}, "out[i] = value;", over="out", **given[route]), out := np.zeros(1, i64))
    assert out[0] == 7
