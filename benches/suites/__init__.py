"""One module a suite: its docstring's first line is its title, and it has `TARGETS` and `run(session)`.

They import CuPy, so they are imported by name once the session has chosen a driver.
"""

NAMES = (
    "launch",
    "call_kinds",
    "elementwise",
    "foreach",
    "raw",
    "tensor_maps",
    "peers",
    "cpu",
    "orders",
    "matmul",
    "tuning",
    "sanitizer",
    "ptx_route",
    "hopper_gemm",
    "torch_tensors",
    "torch_operators",
    "packing",
    "scaling",
    "startup",
    "compiling",
    "endurance",
    "driver_floor",
    "dependent_launches",
    "machine_code",
    "bandwidth",
    "reduction",
    "reduction_bandwidth",
    "hopper_gemm_rate",
    "row_traffic",
    "row_bandwidth",
    "extension",
)
