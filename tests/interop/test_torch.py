"""torch's CPU tensors. test_torch_routes.py runs this file again on each slower way of reading them."""

import pytest
import torch
from torch._subclasses import FakeTensorMode

import cubepack
from cubepack import NEW, Batch, In, InOut, Kernel, Out, elementwise, kernel
from cubepack.symbols import T

DTYPES = {
    "e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2, "f16": torch.float16, "bf16": torch.bfloat16,
    "f32": torch.float32, "f64": torch.float64, "i8": torch.int8, "i16": torch.int16, "i32": torch.int32,
    "i64": torch.int64, "u8": torch.uint8, "u16": torch.uint16, "u32": torch.uint32, "u64": torch.uint64,
    "bool_": torch.bool, "c64": torch.complex64, "c128": torch.complex128,
}  # fmt: skip

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # torch's, about its prototypes


@elementwise
def copy(x: In[T], out: Out[T] = NEW):
    return "out = x;"


@kernel(over="x")
def double(x: InOut[T]):
    return "x[i] *= 2;"


class Wrapper(torch.Tensor):
    @staticmethod
    def __new__(cls, offset):
        return cls._make_wrapper_subclass(cls, (4,), strides=(1,), storage_offset=offset)

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        raise NotImplementedError


def freed(offset):
    tensor = torch.ones(4 + offset)[offset:]
    tensor.untyped_storage().resize_(0)
    return tensor


def fake(offset):
    with FakeTensorMode():
        return torch.ones(4 + offset)[offset:]


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.permute(2, 0, 1),
        lambda x: x[1:, ::2, 1:],
        lambda x: x[1, 2].expand(5, 4),
        lambda x: x.flatten().unfold(0, 4, 1),
        lambda x: x.diagonal(1, 1, 2),
        lambda x: x[1, 1, 1],
        lambda x: x[:, :0],
        lambda x: torch.empty(0, 3),
        lambda x: torch.complex(x, -x).imag,
    ],
)
def test_views_are_read_where_they_are(view):
    x = view(torch.arange(24.0).reshape(2, 3, 4))
    torch.testing.assert_close(copy(x), x, rtol=0, atol=0)


def test_a_write_stays_inside_its_view():
    x = torch.ones(3, 4)
    double(x.T[1::2, 1:])
    assert x.tolist() == [[1, 1, 1, 1], [1, 2, 1, 2], [1, 2, 1, 2]]
    with pytest.raises(ValueError, match="overlap"):
        copy(x, x[0].expand(3, 4))


@pytest.mark.parametrize("name", DTYPES)
def test_every_dtype_is_read_and_allocated_as_itself(name):
    ty, x = getattr(cubepack, name), torch.tensor([0, 1, 2, 3, 6]).to(DTYPES[name])[::2]
    out = copy(x)
    assert (type(out), out.dtype, out.tolist()) == (torch.Tensor, x.dtype, x.tolist())
    Kernel("typed", {"x": In[ty]}, "", over="x").pack(x)  # which refuses any other


@pytest.mark.parametrize("shape", [(), (3,), (2, 0, 3), (2, 1, 3)])
def test_a_new_output_is_an_ordinary_tensor(shape):
    out = copy(torch.ones(shape))
    assert out.stride() == torch.empty(shape).stride() and not out._is_view() and not out.is_inference()
    assert out.resize_(1000).fill_(2).sum() == 2000


def test_an_output_too_large_for_memory_is_torchs_error():
    with pytest.raises(RuntimeError, match="allocate memory"):
        copy(torch.ones(1).expand(2**58))


def test_numpy_and_torch_mix_and_the_first_allocates():
    @elementwise
    def add(x: In[T], y: In[T], out: Out[T] = NEW):
        return "out = x + y;"

    x = torch.ones(2)
    with torch.device("meta"):  # the default device must not matter
        first, second = add(x, x.numpy()), add(x.numpy(), x)
    assert [type(out).__name__ for out in (first, second)] == ["Tensor", "ndarray"]
    assert first.tolist() == second.tolist() == [2, 2]


def test_a_parameter_is_written_only_under_no_grad():
    weight = torch.nn.Parameter(torch.ones(2))
    for tensor in (weight, weight[:1], weight * 1):
        with pytest.raises(ValueError, match=r"double\(\): x requires grad"):
            double(tensor)
    assert (copy(weight).tolist(), weight._version) == ([1, 1], 0)
    with torch.no_grad():
        double(weight)
        bound = double.bind(weight)
        batch = Batch([bound])
    for launch in (bound, batch):
        with pytest.raises(ValueError, match="requires grad"):
            launch()
    assert weight.tolist() == [2, 2]


def test_inference_mode_works():
    ordinary = torch.ones(2)
    with torch.inference_mode():
        made = copy(ordinary)
        double(made), double(ordinary)
    assert made.is_inference()
    double(made)  # it has no version to raise
    assert (made.tolist(), ordinary.tolist()) == ([4, 4], [2, 2])
    assert ordinary._version == 1


@pytest.mark.parametrize("how", ["call", "bound", "batch", "launcher"])
def test_writing_a_saved_tensor_makes_backward_raise(how):
    weight, saved, source = torch.ones(4, requires_grad=True), torch.ones(4), torch.zeros(2)
    bound = copy.bind(source, saved[2:])

    def by_launcher():
        launcher = cubepack.KernelLauncher(cubepack.AddressType.U32)
        launcher.register_tensor(saved)
        launcher.launch(double.lower(saved), 1)

    write = {"call": lambda: copy(source, saved[2:]), "bound": bound, "batch": Batch([bound])}
    for _ in range(2):  # every launch, and not just the first
        loss = (weight * saved).sum()
        write.get(how, by_launcher)()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    assert source._version == 0


def test_reading_binding_or_being_refused_leaves_backward_working():
    weight, saved = torch.ones(2, requires_grad=True), torch.full((2,), 3.0)
    loss = (weight * saved).sum()
    copy(saved), double.bind(saved), double.explain(saved)
    with pytest.raises(ValueError, match="shape"):
        copy(torch.ones(3), saved)
    loss.backward()
    assert weight.grad.tolist() == [3, 3]


def test_a_lazy_clone_is_separated_before_it_is_written():
    original = torch.ones(2)
    bound = double.bind(original)
    clone = torch._lazy_clone(original)
    bound()
    assert (original.tolist(), clone.tolist()) == ([2, 2], [1, 1])


@pytest.mark.parametrize(
    ("make", "error", "name"),
    [
        (lambda: torch.ones(4, dtype=torch.complex64).conj(), ValueError, "conjugate"),
        (lambda: torch.ones(4, dtype=torch.complex64).conj().imag, ValueError, "negated"),
        (lambda: torch.ones(4).to_sparse(), TypeError, "sparse"),
        (lambda: torch.ones(2, 2).to_sparse_csr(), TypeError, "sparse"),
        (lambda: torch.ones(4, device="meta")[1:], TypeError, "meta"),
        (lambda: fake(0), TypeError, "fake"),
        (lambda: fake(3), TypeError, "fake"),
        (lambda: torch.nested.nested_tensor([torch.ones(2)] * 2), TypeError, "nested"),
        (lambda: torch.nested.nested_tensor([torch.ones(2)] * 2, layout=torch.jagged), TypeError, "nested"),
        (lambda: Wrapper(0), TypeError, "Wrapper with no memory"),
        (lambda: Wrapper(3), TypeError, "Wrapper with no memory"),
        (lambda: freed(0), TypeError, "freed"),
        (lambda: freed(3), TypeError, "freed"),
        (lambda: torch.empty(4, dtype=torch.float8_e4m3fnuz), TypeError, "float8_e4m3fnuz"),
        (lambda: torch.empty(4, dtype=torch.complex32), TypeError, "complex32"),
        (lambda: torch.empty(4, dtype=torch.uint4), TypeError, "uint4"),
        (lambda: torch.empty(4, dtype=torch.uint1), TypeError, "uint1"),
        (lambda: torch.empty(4, dtype=torch.int7), TypeError, "int7"),
        (lambda: torch.empty(4, dtype=torch.bits8), TypeError, "bits8"),
        (lambda: torch.empty(4, dtype=torch.float4_e2m1fn_x2), TypeError, "float4"),
        (lambda: torch.quantize_per_tensor(torch.ones(4), 0.1, 0, torch.qint8), TypeError, "qint8"),
    ],
)
def test_a_tensor_whose_memory_is_not_its_values_is_refused_by_name(make, error, name):
    with pytest.raises(error, match=rf"copy\(\): x .*{name}"):
        copy(make())


@pytest.mark.parametrize("transform", [torch.vmap, torch.func.grad, torch.func.functionalize])
def test_a_tensor_inside_a_transform_is_refused_by_name(transform):
    with pytest.raises(TypeError, match=r"copy\(\): x is wrapped by a torch\.func transform"):
        transform(lambda x: copy(x[1:]).sum())(torch.ones(2, 2))


@pytest.mark.parametrize("wrap", [lambda bound: bound, lambda bound: Batch([bound])], ids=["bound", "batch"])
def test_a_bound_launch_follows_its_tensor(wrap):
    x, other = torch.ones(2), torch.arange(6.0)
    launch = wrap(double.bind(x))
    x.resize_(10_000).fill_(1)
    launch()
    assert x.unique().tolist() == [2]
    x.set_(other.untyped_storage(), 1, (2, 1), (2, 1))
    launch()
    assert other.tolist() == [0, 2, 2, 6, 4, 5]
    x.data = torch.ones(2, dtype=torch.float64)
    launch()
    assert x.tolist() == [2, 2]


def test_a_bound_launch_is_checked_again_when_a_tensor_changes():
    out = torch.zeros(4)
    bound = copy.bind(torch.ones(4), out)
    out.resize_(3)
    with pytest.raises(ValueError, match="shape"):
        bound()
    assert not out.any()
