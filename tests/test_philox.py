"""`Philox`: the published answers, and the distributions made from them."""

import math
from typing import Literal

import numpy as np
import pytest

from cubepack import NEW, In, Kernel, Out, RawKernel, Scalar, f32, i32, kernel, u32, u64
from cubepack.codegen.implicit import implicit_declarations
from cubepack.symbols import M, N

# Counter, key and result: the lines for philox4x32 with 10 rounds in Random123's tests/kat_vectors.
KNOWN_ANSWERS = np.array(
    [
        [int(word, 16) for word in line.split()]
        for line in (
            "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
            "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
            "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
        )
    ],
    u32,
)


@kernel(over="M")
def blocks(given: In[u64, M, Literal[3]], out: Out[u32, M, Literal[4]] = NEW):
    return r"""
    static_assert(sizeof(Philox), "naming it declares its rounds, of whose counters it reaches only a quarter");
    const auto block = cubepack::philox_block(given(i, 2), given(i, 0), given(i, 1));
    for (int k = 0; k < 4; ++k) out(i, k) = block.words[k];
    """


@kernel(over="M")
def draws(given: In[u64, M, Literal[3]], bits: Out[u32, M, N], uniform: Out[f32, M, N], normal: Out[f32, M, N]):
    return r"""
    Philox a(given(i, 0), given(i, 1), given(i, 2)), b = a, c = a;
    for (Index k = 0; k < N; ++k) bits(i, k) = a.next(), uniform(i, k) = b.uniform(), normal(i, k) = c.normal();
    """


def drawn(backend, starts, count):
    outs = [np.empty((len(starts), count), dtype) for dtype in (u32, f32, f32)]
    backend.run(draws, np.array(starts, u64), *outs)
    return outs


def test_the_published_answers(backend):
    got = backend.run(blocks, KNOWN_ANSWERS[:, :6].copy().view(u64))
    np.testing.assert_array_equal(got, KNOWN_ANSWERS[:, 6:])


def test_the_seed_is_the_key_and_the_offset_and_stream_are_the_counter(backend):
    seed, stream, first = 0x299F31D0A4093822, 0x0370734413198A2E, 2**32 - 2  # the count carries into its second word
    expected = blocks(np.array([(first + k, stream, seed) for k in range(5)], u64)).ravel()
    bits, *_ = drawn(backend, [(seed, stream, 4 * first + skip) for skip in range(6)] + [(0, 0, 0)], 11)
    np.testing.assert_array_equal(bits[:6], [expected[skip : skip + 11] for skip in range(6)])
    np.testing.assert_array_equal(bits[6, :4], KNOWN_ANSWERS[0, 6:])


def test_the_distributions(backend):
    bits, uniform, normal = drawn(backend, [(7, stream, 0) for stream in range(1000)], 100)
    np.testing.assert_array_equal(uniform, (bits >> 8) / 2**24)
    radius, angle = np.sqrt(-2 * np.log((bits[:, ::2] + 0.5) / 2**32)), 2 * np.pi * uniform[:, 1::2].astype(float)
    np.testing.assert_allclose(normal[:, :50], radius * np.cos(angle), atol=2e-5)
    ranks, bound = np.linspace(0, 1, bits.size), 1.95 / math.sqrt(bits.size)  # Kolmogorov's, at 0.1%
    assert abs(np.sort(uniform, axis=None) - ranks).max() < bound
    assert abs(np.array([(1 + math.erf(x / 2**0.5)) / 2 for x in np.sort(normal, axis=None)]) - ranks).max() < bound
    for one, other in ((normal[1:], normal[:-1]), (normal[:, 1:], normal[:, :-1])):
        assert abs((one * other).mean()) < 2 * bound


def test_a_source_keeps_a_philox_of_its_own(backend):
    preamble = "struct Philox { int state = 42; };"
    own = Kernel(
        "own", {"seed": Scalar[u64], "out": Out[i32]}, "out[i] = Philox().state;", over="out", preamble=preamble
    )
    out = np.zeros(1, i32)
    backend.run(own, 1, out)
    assert out[0] == 42


def test_a_raw_kernel_has_it_too(backend):
    raw = RawKernel('extern "C" __global__ void draw(unsigned* out) { *out = Philox(0, 0, 1).next(); }', "draw")
    out = np.zeros(1, u32)
    backend.run(raw, (1,), (1,), (out,))
    assert out[0] == KNOWN_ANSWERS[0, 7]


@pytest.mark.cpu
@pytest.mark.parametrize(
    ("code", "declared"),
    [
        ("Philox rng(1, 2);", True),
        ("using Generator = Philox;", True),
        ("__device__ float draw(Philox& rng);", True),
        ("template <class T> __device__ T draw() { return Philox(1, 2).next(); }", True),
        ("int PhiloxLike; // Philox rng(1, 2);", False),
        ("class Philox {};", False),
        ("typedef curandState Philox;", False),
        ("using Philox = int;", False),
        ("using mine::Philox;", False),
        ("namespace Philox {}", False),
        ("template <int Rounds> __device__ uint4 Philox(uint4 counter);", False),
    ],
)
def test_it_is_declared_only_where_it_is_used_and_not_defined(code, declared):
    assert ("philox_block" in implicit_declarations(code)) == declared
