"""examples/extension behind its own pybind11 module, and behind a Global: host time per call"""

import importlib
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path

from ..results import Figure, Note, Target
from ..session import Driver, Session
from ..timing import Case, time_launches

NEEDS_GPU = True
TARGETS: list[Target] = []
EXAMPLE = Path(__file__).parents[2] / "examples" / "extension"


def run(session: Session) -> Iterator[Figure | Note]:
    torch = importlib.util.find_spec("torch") and importlib.import_module("torch")
    if session.driver is not Driver.REAL or not (torch and torch.cuda.is_available()):
        yield Note("needs a CUDA build of torch, and nvcc")
        return
    sys.path.insert(0, str(EXAMPLE))
    ours = importlib.import_module("l2norm")
    theirs = importlib.import_module("torch.utils.cpp_extension").load("bound", [str(EXAMPLE / "l2norm" / "l2norm.cu")])
    x = torch.ones(4, 64, device="cuda")
    torch.testing.assert_close(ours.kernels.forward(x, 0.0), theirs.forward(x, 0.0))
    launchers = {"pybind11": theirs.forward, "cubepack": ours.kernels.forward, "cubepack, torch_op": ours.forward_op}
    cases = [Case(name, "forward(x, 0.0)", {"forward": each, "x": x}) for name, each in launchers.items()]
    yield from time_launches(session, cases)
