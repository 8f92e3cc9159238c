"""Random expressions against Python's own evaluation, in the launcher and in the kernel."""

import ast
import random

import numpy as np
import pytest

from cubepack import In, InOut, Kernel, Scalar, i8, i32
from cubepack.symbols import M, N, T

PARAMS = {"a": int, "b": int, "c": int, "x": In[i8, M, N]}
X = np.zeros((3, 5), i8)
EDGES = [0, 1, -1, 2**31, -(2**31), 2**62, 2**63 - 1, -(2**63)]


def random_expression(rng, depth):
    if not depth or rng.random() < 0.15:
        return rng.choice(["a", "b", "c", "a", "b", "c", "M", "N", "x.size", "0", "1", "7", str(2**40)])
    comparisons = ["<", "<=", ">", ">=", "==", "!="]
    forms = [f"({{}} {sign} {{}})" for sign in ["+", "-", "*", "//", "%", "and", "or"] * 2 + comparisons]
    forms += ["{} - {} * {}", "{} // {} % {}", "(-{})", "(not {})", "({} or {} and {})", "({} < b <= {})"]
    forms += ["min({}, {})", "max({}, {}, {})", "cdiv({}, {})", "cdiv({}, {})"]
    return rng.choice(forms).format(*(random_expression(rng, depth - 1) for _ in range(3)))


def random_values(rng):
    return {name: rng.choice(EDGES) if rng.random() < 0.3 else rng.randint(-9, 9) for name in "abc"}


class _CheckEveryStep(ast.NodeTransformer):
    def visit(self, node):
        node = self.generic_visit(node)
        is_step = isinstance(node, ast.BinOp | ast.UnaryOp | ast.Call)
        return ast.Call(ast.Name("fit", ast.Load()), [node], []) if is_step else node


def python_value(text, values):
    """The value, or the class of error that cubepack must raise."""

    def fit(value):
        if not -(2**63) <= value < 2**63:
            raise OverflowError
        return value

    names = {**values, "M": 3, "N": 5, "x": X, "fit": fit, "cdiv": lambda a, b: -(-a // b)}
    try:
        return int(eval(ast.unparse(_CheckEveryStep().visit(ast.parse(text))), names))
    except ZeroDivisionError:
        return ValueError
    except OverflowError:
        return OverflowError


@pytest.mark.parametrize("seed", range(3))
def test_the_launcher_evaluates_as_python_does(seed):
    rng = random.Random(seed)
    for _ in range(100):
        text = random_expression(rng, 3)
        k = Kernel("k", {**PARAMS, "want": int}, "", grid=1, require=f"({text}) == want")
        for values in (random_values(rng) for _ in range(8)):
            want = python_value(text, values)
            if isinstance(want, int):
                k.pack(x=X, want=want, **values)
                with pytest.raises(ValueError, match="does not hold"):
                    k.pack(x=X, want=want ^ 1, **values)
            else:
                with pytest.raises(want, match=r"divides by zero|does not fit 64 bits"):
                    k.pack(x=X, want=0, **values)


def test_the_kernel_evaluates_as_python_does(backend):
    rng = random.Random(0)
    texts = ["a % b", "a // b", "cdiv(a, b)", "a or b", "a and b", "(a or b) or (c or a)"]
    texts += [random_expression(rng, 3) for _ in range(24)]
    # An axis has extent 1 where the kernel agrees, and 2 where it does not.
    over = [f"1 + (valid{k} and ({text}) != want{k})" for k, text in enumerate(texts)]
    params = {f"{name}{k}": int for k in range(len(texts)) for name in ("valid", "want")}
    body = f"for (int d = 0; d < {len(texts)}; ++d) if (pos[d]) differs(d) = 1;"
    k = Kernel("k", {**PARAMS, **params, "differs": InOut[i32]}, body, over=over)

    def disagreements(values, lie=0):
        differs, arguments = np.zeros(len(texts), i32), {}
        for at, want in enumerate(python_value(text, values) for text in texts):
            valid = isinstance(want, int)
            arguments |= {f"valid{at}": valid, f"want{at}": want + lie * (at == 0) if valid else 0}
        backend.run(k, x=X, differs=differs, **values, **arguments)
        return [text for text, flag in zip(texts, differs, strict=True) if flag]

    assert disagreements({"a": 7, "b": 2, "c": 1}, lie=1) == ["a % b"]
    extremes = [{"a": -(2**63), "b": b, "c": 0} for b in (-1, 3, 2**63 - 1)]
    for values in extremes + [random_values(rng) for _ in range(30)]:
        assert disagreements(values) == [], values


def test_an_extent_cannot_come_from_a_scalar_that_the_kernel_sees_as_a_float():
    k = Kernel("k", {"n": Scalar[T], "x": In[T]}, "", over=("n",))
    k.pack(2**24 + 1, np.zeros(1, "i4"))
    with pytest.raises(TypeError, match="uses n, which is f32 here"):
        k.pack(2**24 + 1, np.zeros(1, "f4"))


@pytest.mark.parametrize(
    "text",
    ["", "a +", "a / 2", "a ** 2", "1.5", "'a'", "a\0", "a; b", "x", "x.shape[0]", "a.real", "f(a)", "min(a)",
     "cdiv(a, b, c)", "min(*a, b)", "a if b else c", "a is b", "(a := 1)", "lambda: 1", "\ud800", str(2**63)],
    ids=ascii,
)  # fmt: skip
def test_anything_else_is_refused_at_decoration(text):
    with pytest.raises(ValueError, match=r"k\(\): grid"):
        Kernel("k", PARAMS, "", grid=text)
