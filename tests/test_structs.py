import numpy as np
import pytest

from cubepack import (
    AddressType,
    Const,
    FastDivmod,
    In,
    KernelLauncher,
    Out,
    Scalar,
    bf16,
    f32,
    kernel,
    struct,
    u8,
    u32,
)
from cubepack.symbols import N, T


@struct
class Affine:
    scale: Scalar[T]
    shift: In[T, N] | None
    twice: Const[bool] = False


@struct
class Job:
    period: FastDivmod[u32]
    affine: Affine
    x: In[T, N]
    count: Scalar[u8]


@kernel(over="job.count", require="job.count <= N")
def apply(job: Job, out: Out[T, N]):
    return """
    const auto& f = job.affine;
    Acc<T> value = f.scale * job.x(job.period.mod(i)) + f.shift(i);
    if constexpr (job.affine.twice) value *= 2;
    out(i) = value;
    """


def test_nested_fields_of_every_kind_arrive(backend):
    x, out = np.arange(1, 5, dtype=f32), np.zeros(4, f32)
    backend.run(apply, Job(2, Affine(10, None), x, 3), out)
    assert out.tolist() == [10, 20, 10, 0]
    backend.run(apply, Job(3, Affine(10, x[::-1], twice=True), x, 4), out)
    assert out.tolist() == [28, 46, 64, 22]


@pytest.mark.parametrize("address_type", AddressType)
def test_a_launcher_gets_the_same_bytes(address_type):
    x, out = np.ones(4, bf16), np.zeros(4, bf16)
    job = Job(7, Affine(0.999, x[::-1]), x, 3)
    launcher = KernelLauncher(address_type)
    launcher.register(job)
    launcher.register_tensor(out)
    assert launcher.pack() == apply.using(address_type=address_type).pack(job, out)


def test_errors_name_the_field_and_leave_the_launcher_as_it_was():
    x, launcher = np.ones(4, f32), KernelLauncher(AddressType.U32)
    with pytest.raises(ValueError, match=r"apply\(\): job.x.shape\[0\] is 4, but N is 2 from job.affine.shift"):
        apply(Job(1, Affine(1, x[:2]), x, 1), x.copy())
    with pytest.raises(TypeError, match=r"job.affine must be a Affine, not tuple"):
        apply(Job(1, (1, None), x, 1), x.copy())
    with pytest.raises(OverflowError, match="count is 256"):
        launcher.register(Job(1, Affine(1, None), x, 256))
    assert launcher.pack() == b""


def test_a_bad_field_is_refused_at_decoration():
    with pytest.raises(TypeError, match="disagree"):

        @struct
        class Loose:
            x: float
