"""The kernels of examples/, which are scripts that import their neighbour and not a package."""

import importlib
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))

rmsnorm = importlib.import_module("rmsnorm").rmsnorm
cross_entropy = importlib.import_module("softmax").cross_entropy
hopper_gemm = importlib.import_module("hopper_gemm").gemm
