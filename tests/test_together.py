"""Where features meet."""

import pickle
import sys

import numpy as np
import pytest

from cubepack import (
    NEW,
    NEW_LIKE,
    ZEROS,
    AddressType,
    Batch,
    In,
    InOut,
    Kernel,
    Out,
    SanitizerError,
    elementwise,
    f32,
    reduction,
    sanitize,
)
from cubepack.symbols import N, T

PARTICLE = np.dtype([("at", f32, 2), ("kind", "u1"), ("mass", "f8")], align=True)


@elementwise
def renumbered(x: In[T], out: Out[T] = NEW) -> str:
    return "out = x; out.mass += i;"


@elementwise
def counted(x: In[T], out: Out[T] = NEW_LIKE, seen: InOut[T] = ZEROS) -> str:
    return "out = x + i; seen += x;"


@elementwise
def racy(x: InOut[T], sums: InOut[T, N]) -> str:
    return "sums(0) += x;"


@reduction(combine="a.mass > b.mass ? a : b", identity="{}")
def heaviest(x: In[T], out: Out[T] = NEW) -> str:
    return "x"


@reduction(combine="a + b", identity="0", finish="out += a;")
def total(x: In[T], out: InOut[T] = ZEROS) -> str:
    return "x"


def places(array):
    return np.arange(array.size).reshape(array.shape)


def particles(*shape):
    made = np.zeros(shape, PARTICLE)
    made["mass"] = places(made)
    return made


def test_transposed_records_are_tiled(backend):
    x = particles(19, 37).T
    np.testing.assert_array_equal(backend.run(renumbered, x)["mass"], x["mass"] + places(x))


def test_a_reduction_to_records_has_room_for_every_split(backend):
    x = particles(1 << 18)
    assert backend.run(heaviest, x)["mass"] == x.size - 1
    lowered, info = heaviest.lower(backend.array(x)), heaviest.pack(backend.array(x))
    lengths = np.frombuffer(info, np.uint32, offset=lowered.info.sized_meta.offset)
    splits = heaviest._prepare((backend.array(x),), {}, False).snapshot()[1][0]
    assert splits > 1 and lengths[lowered.info.metadata.len_index(2)] == 1 + splits * PARTICLE.itemsize // 4


@pytest.mark.cpu
def test_foreach_allocates_and_numbers_each_member_in_its_own_order():
    base = np.arange(180, dtype=f32).reshape(9, 20)
    xs = [base, base.T, base[:0], base[:, 3]]
    for x, out, seen in zip(xs, *counted.foreach(xs), strict=True):
        np.testing.assert_array_equal(out, x + places(x))
        np.testing.assert_array_equal(seen, x)


@pytest.mark.cpu
def test_an_unpickled_reduction_clears_its_output_in_a_sanitized_batch_after_update():
    x = np.ones(1 << 18, f32)
    bound = pickle.loads(pickle.dumps(total)).using(checked=True, address_type=AddressType.U64).bind(x)
    batch, out = Batch([bound], repeat=2), bound()
    with sanitize():
        for length in (x.size, 8, 0):
            batch.update(x=x[:length])
            batch()
            assert out == length


@pytest.mark.cpu
@pytest.mark.parametrize("step", [1, 2])
def test_the_sanitizer_sees_a_race_within_a_member_of_foreach(step):
    values, sums = ([np.ones(length, f32)[::step] for _ in range(2)] for length in (6, 1))
    with sanitize(), pytest.raises(SanitizerError, match=r"race on global memory, sums\[0\]"):
        racy.foreach(values, sums)


@pytest.mark.cpu
def test_refusals_keep_no_references():
    x, out, seen, short = (np.ones(length, f32) for length in (64, 64, 64, 7))
    watched = x, out, seen, short, ZEROS, NEW_LIKE
    refused = (
        lambda: counted.foreach([x, x, short], out, seen),
        lambda: counted.foreach([x, x, x], [out, out, seen], seen),
        lambda: counted.foreach([x, "text"]),
        lambda: total(x, axis=(0, 0)),
        lambda: total(x, short),
    )

    def counts():
        for call in refused:
            with pytest.raises((TypeError, ValueError)):
                call()
        return list(map(sys.getrefcount, watched))

    assert counts() == counts()


@pytest.mark.cpu
def test_nothing_is_timed_under_the_sanitizer(caplog):
    fill = Kernel("fill_untimed", {"out": Out[f32]}, "out[i] = 1;", over="out")
    tuned, out = fill.autotune({"block": (32, 64)}), np.zeros(5, f32)
    with sanitize(), caplog.at_level("INFO", "cubepack"):
        tuned(out)
        with pytest.raises(ValueError, match="would time the sanitizer"):
            fill.time(out)
    assert out.all()
    assert all(record.message.startswith("compiled") for record in caplog.records)


@pytest.mark.cpu
def test_a_reduction_sees_i_in_a_macro_of_a_header(tmp_path):
    (tmp_path / "place.h").write_text("#define PLACE i")

    @reduction(combine="a + b", identity="0", preamble='#include "place.h"', include_dirs=[tmp_path])
    def weighted(x: In[f32], out: Out[f32] = NEW):
        return "x * PLACE"

    assert weighted(np.ones((2, 3), f32).T) == 15
