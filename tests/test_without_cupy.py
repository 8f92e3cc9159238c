"""Arrays of other libraries need only the driver and, to compile, NVRTC."""

from .programs import run_python, with_driver


def run_step(step, bundle, *hidden):
    hide = f"import sys; sys.modules.update(dict.fromkeys({['cupy', 'cupy_backends', *hidden]}))\n"
    run_python("-c", hide + with_driver(f"from tests.without_cupy import {step}; {step}({str(bundle)!r})"))


def test_foreign_arrays_need_no_cupy_and_a_bundle_no_compiler_either(cuda, tmp_path):
    run_step("with_a_compiler", tmp_path / "kernels.cubepack")
    run_step("from_a_bundle", tmp_path / "kernels.cubepack", "cuda")
