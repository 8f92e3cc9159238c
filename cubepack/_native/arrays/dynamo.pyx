"""Hiding our Python from `torch.compile`.

A kernel that is called in a compiled function runs after a graph break, where Dynamo traces each Python frame that
starts. On a first call those are our compiler's, on which it spends minutes and then fails. The wrapper is native, so
that it has no frame of its own.
"""

import functools
import sys


def untraced(function):
    """A decorator for a function or a method that native code calls."""

    @functools.wraps(function)
    def call(*args, **kwargs):
        if "torch._dynamo" not in sys.modules:
            return function(*args, **kwargs)
        set_tracer = sys.modules["torch"]._C._dynamo.eval_frame.set_eval_frame
        tracer = set_tracer(None)
        try:
            return function(*args, **kwargs)
        finally:
            set_tracer(tracer)

    return call
