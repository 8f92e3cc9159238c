"""A Global as a JAX operator: XLA's buffers reach pointers inside a struct."""

import jax
import numpy as np

from ..test_globals import X, shift


def test_a_struct_of_pointers_is_filled_under_jit():
    op = shift.jax_op()
    np.testing.assert_array_equal(jax.jit(lambda x: op(x, 2.0, x[0]))(X), (X + 2 + X[0]) / 2)
