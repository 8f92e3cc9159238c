"""PTX from a file is input like any other."""

import random
import re

import numpy as np
import pytest

from cubepack import BackendError, CompileError, LaunchError, RawModule
from cubepack.backends.cpu.compiler import compile_translation
from cubepack.backends.cpu.ptx import emit, tokens
from cubepack.backends.cpu.ptx.lines import Origin
from cubepack.backends.cpu.ptx.parse import parse
from cubepack.backends.cpu.ptx.syntax import PtxError

pytestmark = pytest.mark.cpu

HEADER = ".version 8.0\n.target sm_90\n.address_size 64\n"
SAMPLE = (
    HEADER
    + """
.global .align 4 .f32 bias[2] = {0f3F800000, 2.5};
.global .u64 second = generic(bias)+4;
/* A function with registers
   for parameters. */
.func (.reg .f32 sum) plus(.reg .f32 a, .reg .f32 b) { add.f32 sum, a, b; ret; }

.visible .entry scale(.param .u64 x, .param .f32 factor, .param .u32 count) .maxntid 64, 1, 1
{
    .reg .pred %p<2>; .reg .b32 %r<4>; .reg .f32 %f<4>; .reg .b64 %rd<4>;
    .shared .align 4 .b8 tile[256];
    mov.u32 %r0, %tid.x;
    ld.param.u32 %r1, [count];
    setp.ge.u32 %p0, %r0, %r1;
    @%p0 bra END;
    ld.param.u64 %rd0, [x];
    mad.wide.u32 %rd1, %r0, (1 << 3) / 2, %rd0;
    ld.global.f32 %f0, [%rd1+0];
    mov.u32 %r2, tile;
    mad.lo.u32 %r2, %r0, 4, %r2;
    st.shared.f32 [%r2], %f0;
    bar.sync 0;
    { .reg .f32 t; ld.param.f32 t, [factor]; mul.rn.f32 %f0, %f0, t; }
    ld.global.u64 %rd2, [second];
    ld.f32 %f1, [%rd2];
    call (%f2), plus, (%f0, %f1);
    shfl.sync.bfly.b32 %f3|%p1, %f2, 0, 0x1f, -1;
    cvt.rn.f16x2.f32 %r3, %f3, %f3;
    atom.global.exch.b32 %r3, [%rd1], %f3;
    @%p0 mbarrier.arrive.expect_tx.shared.b64 _, [tile], 16;
    @%p0 cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [%rd0, {%r0}], [%r2];
    @%p0 wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {%r0, %r1}, %rd0, %rd1, 1, 1, 1, 0, 0;
END:
    ret;
}

.entry needs_blackwell() { .shared .b64 gate; mbarrier.init.shared.b64 [gate], 1; tcgen05.wait::ld.sync.aligned; }
"""
)


@pytest.fixture
def module_of(tmp_path, monkeypatch):
    monkeypatch.delenv("CUBEPACK_PTX")
    monkeypatch.setattr("cubepack.raw.programs.gpu_in_use", lambda: None)  # else a driver would judge the file first

    def module_of(text):
        (path := tmp_path / "k.ptx").write_bytes(text if isinstance(text, bytes) else text.encode())
        return RawModule(path=path)

    return module_of


@pytest.mark.parametrize("text", [SAMPLE, "\ufeff" + SAMPLE.replace("\n", "\r\n") + "\0"], ids=["clean", "as saved"])
@pytest.mark.parametrize("size", [1, 2, 40])
def test_a_file_runs_on_numpy_arrays_and_shares_its_variables(module_of, text, size):
    module, x = module_of(text), np.arange(1, size + 1, dtype=np.float32)
    module.get_function("scale")((1,), (64,), (x, 2.0, size), device="cpu")
    assert x.tolist() == [2 * k + 4.5 for k in range(size)]
    module.get_global("bias", device="cpu").view(np.float32)[1] = 7
    module.get_function("scale")((1,), (64,), (x, 0.0, size))
    module.get_global("bias", device="cpu").view(np.float32)[1] = 2.5
    assert x.tolist() == [7] * size


def test_an_unsupported_instruction_blocks_only_the_kernels_that_reach_it(module_of):
    line = SAMPLE.count("\n")
    with pytest.raises(
        CompileError, match=rf"k\.ptx:{line}: error: the CPU cannot run `tcgen05.wait::ld.sync.aligned`"
    ):
        module_of(SAMPLE).get_function("needs_blackwell")((1,), (1,), (), device="cpu")


def kernel_with(body):
    return f"{HEADER}.entry k() {{\n.reg .b32 %r<4>; .reg .b64 %rd<2>; .reg .pred p;\n{body}\n}}\n"


BAD = {
    "empty": ("", 1, "expected `.version`, but the PTX ends"),
    "C++": ("#include <x>\n", 1, "expected `.version`, but found `#`"),
    "32 bits": (HEADER.replace("64", "32"), 3, "address_size 64"),
    "truncated": (SAMPLE[: SAMPLE.index("bar.sync")], 24, "but the PTX ends"),
    "open comment": (HEADER + "/* \n\n", 4, "ends in a comment"),
    "no semicolon": (kernel_with("mov.u32 %r0, 1\nret;"), 7, "expected `;`, but found `ret`"),
    "label twice": (kernel_with("a: ret;\na: ret;"), 7, "`a` is declared twice"),
    "deep scopes": (kernel_with("{" * 10**5), 6, "deeper than the limit of 64"),
    "deep constant": (kernel_with("mov.u32 %r0, " + "-" * 10**5), 6, "deeper than the limit of 64"),
    "long number": (kernel_with(f"mov.u32 %r0, {'9' * 10**5};"), 6, "expected a number"),
    "huge variable": (HEADER + ".global .b8 x[99999][99999];", 4, "limit of 1 GiB"),
    "huge variables": (HEADER + ".global .b8 x[1000000000];\n.global .b8 y[1000000000];", 5, "limit of 1 GiB"),
    "huge frame": (kernel_with(".local .b8 x[600000];\nmov.u64 %rd0, x;"), 7, "512 KiB of local memory"),
    "huge shared": (kernel_with(".shared .b8 x[50000];\nmov.u32 %r0, x;"), 4, "past the limit of 49152"),
    "long file": (HEADER + " " * tokens.MAX_BYTES, 4, "limit of 32 MiB"),
    "many values": (HEADER + ".global .b8 x[1] = {1, 2};", 4, "more values than room"),
    "unknown register": (kernel_with("mov.u32 %r4, 1;"), 6, "`%r4` is not a register"),
    "unknown modifier": (kernel_with("add.fast.u32 %r0, 1, 1;"), 6, "cannot run `add.fast.u32`"),
    "few operands": (kernel_with("add.u32 %r0, 1;"), 6, "it has 2 operands"),
    "the host's function": (kernel_with("call system, ();"), 6, "`system` is not defined"),
    "code as a name": (kernel_with('mov.u32 %r0, "); abort(); //";'), 6, "expected a number"),
    "cluster": (HEADER + ".entry k() .reqnctapercluster 4, 8 { ret; }", 4, "a cluster of 32 blocks"),
    **{
        name: (kernel_with(f"{name} {operands};"), 6, f"cannot run `{name}`")
        for name, operands in {
            "multimem.st.u32": "[%rd0], %r0",
            "tensormap.replace.tile.rank.b1024.b32": "[%rd0], 1",
            "tex.1d.v4.s32.s32": "{%r0, %r1, %r2, %r3}, [%rd0, {%r0}]",
            "tcgen05.fence::before_thread_sync": "",
        }.items()
    },
}


@pytest.mark.parametrize("name", BAD)
def test_bad_ptx_is_refused_at_its_line(module_of, name):
    text, line, problem = BAD[name]
    with pytest.raises(CompileError, match=rf"k\.ptx:{line}: error: .*{re.escape(problem)}"):
        module_of(text).get_function("k")((1,), (1,), (), device="cpu")


def test_too_many_instructions_are_refused_before_they_are_translated(module_of, monkeypatch):
    monkeypatch.setattr("cubepack.backends.cpu.ptx.parse.MAX_INSTRUCTIONS", 10)
    with pytest.raises(CompileError, match=r"k\.ptx:16: error: .*limit of 10 instructions"):
        module_of(kernel_with("ret;\n" * 20)).compile(device="cpu")


def test_machine_code_and_a_missing_file_say_what_they_are(module_of, tmp_path):
    with pytest.raises(BackendError, match=r"k\.ptx is machine code for a GPU"):
        module_of(b"\x7fELF" + bytes(60)).compile(device="cpu")
    with pytest.raises(LaunchError, match=r"absent\.ptx"):
        RawModule(path=tmp_path / "absent.ptx").compile(device="cpu")


def mutants(seed, count):
    """Of the sample: tokens are dropped, doubled, swapped or replaced, and the end is cut off."""
    rng, pieces = random.Random(seed), re.findall(r"\.?\w+|%\w+|\s+|.", SAMPLE)
    solid = [at for at, piece in enumerate(pieces) if piece.strip()][8:]
    words = """mma wmma ldmatrix vadd4 cp bra brx selp setp set red vote match redux lop3 dp4a cvta isspacep _ sink
    .v2 .v4 .b128 .b8 .s64 .f64 .bf16x2 .e4m3x2 .tf32 .pred .local .const .rz .sat .volatile .cas .extern .texref
    { } [ ] ( ) ! | < 0 -1 1e999 0d7FF8000000000000 99999999999999999999 " \\ \0 é /* //""".split()  # noqa: SIM905
    for _ in range(count):
        changed = list(pieces)
        for _ in range(rng.choice([1, 1, 2, 4])):
            at = rng.choice(solid)
            alike = [each for each in (*pieces, *words) if each[0] == pieces[at][0] or each[0] + pieces[at][0] >= "aa"]
            changed[at] = rng.choice(["", pieces[at] * 2, rng.choice(words), *rng.choices(alike, k=4)])
        yield "".join(changed[: rng.choice([None] * 9 + [rng.choice(solid)])])


def test_fuzzed_ptx_is_refused_at_a_line_or_becomes_code_that_compiles():
    sources, refused = {}, 0
    for number, text in enumerate(mutants(seed=25, count=2500)):
        try:
            module = parse(text)
            source = emit.translate(module, Origin("k.ptx"), emit.kernels_in(module), checked=number % 2 == 1).source
        except PtxError as error:
            assert 1 <= error.line <= text.count("\n") + 1
            refused += 1
        else:
            assert not re.search(r"\b(bias|second|plus|scale|tile|factor|END)\b", source)
            sources.setdefault(source.partition("namespace cubepack::ptx {")[2])
    assert refused > 300 and len(sources) > 50
    # One compile checks them all.
    bodies = (re.sub(r"cubepack_(entry|variables)", rf"\g<0>{k}x", each) for k, each in enumerate(sources))
    joined = "".join(f"namespace cubepack::ptx::mutant{k} {{{body}" for k, body in enumerate(bodies))
    assert compile_translation(
        f'#define CUBEPACK_PTX_CHECKED 1\n#include "cubepack/ptx/runtime.h"\n#include "cubepack/ptx/wgmma.h"\n{joined}',
        ["-O0", "-w"],
    )
