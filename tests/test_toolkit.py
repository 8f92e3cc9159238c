"""Which NVRTC, headers and CuPy are used, and which are refused."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

from cubepack import BackendError, RawKernel
from cubepack.backends.cuda.toolkit import toolkit_of

from .programs import run_python, with_driver

RUNTIME, CRT, LIBCUDACXX = "cuda_runtime_api.h", "crt/mma.hpp", "cuda/std/__cccl/version.h"
TARGET = "targets/x86_64-linux"

# NVRTC's version and folder, and the folders of the three packages of headers. No machine has these versions.
LAYOUTS = {
    "cu12 wheels": (
        (12, 70),
        "site/nvidia/cuda_nvrtc/lib",
        [f"site/nvidia/cuda_{package}/include" for package in ("runtime", "nvcc", "cccl")],
    ),
    "cu13 wheels": (
        (13, 70),
        "site/nvidia/cu13/lib",
        ["site/nvidia/cu13/include", "site/nvidia/cu13/include", "site/nvidia/cu13/include/cccl"],
    ),
    "wheels in two sites": (
        (13, 70),
        "site/nvidia/cu13/lib",
        ["site/nvidia/cu13/include", "user/nvidia/cu13/include", "user/nvidia/cu13/include/cccl"],
    ),
    "conda": ((12, 70), "env/lib", [f"env/{TARGET}/include"] * 3),
    "system": ((13, 70), f"cuda/{TARGET}/lib", [f"cuda/{TARGET}/include"] * 2 + [f"cuda/{TARGET}/include/cccl"]),
    "Debian": ((12, 70), "usr/lib/x86_64-linux-gnu", ["usr/include"] * 3),
}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """An empty one, with two folders of packages and a CUDA_HOME."""
    monkeypatch.setattr(sys, "path", [str(tmp_path / "user"), str(tmp_path / "site")])
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "home"))
    return tmp_path


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def install_headers(folders, version):
    """Of the first packages, as many as there are folders."""
    text = f"#define CUDART_VERSION  {version[0] * 1000 + version[1] * 10}\n"
    return [write(folder / name, text) for folder, name in zip(folders, (RUNTIME, CRT, LIBCUDACXX), strict=False)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_nvrtcs_own_headers_are_found_and_make_the_key(machine, layout):
    version, library_folder, folders = LAYOUTS[layout]
    library, folders = write(machine / library_folder / "libnvrtc.so"), [machine / folder for folder in folders]
    headers = install_headers(folders, version)
    found = toolkit_of(library, version)
    assert found.headers == tuple(dict.fromkeys(map(str, folders)))
    install_headers([machine / "home/include"] * 3, version)
    assert toolkit_of(library, version) == found
    identities = {found.identity}
    for path in (library, *headers):
        path.write_text(path.read_text() + "// patched")
        identities.add(toolkit_of(library, version).identity)
    assert len(identities) == 5


@pytest.mark.parametrize(("other", "used"), [((13, 70), True), ((13, 69), False), ((12, 70), False), ((11, 8), False)])
def test_another_toolkit_supplies_missing_headers_only_if_it_has_nvrtcs_version(machine, other, used):
    library, own = write(machine / "site/nvidia/cu13/lib/libnvrtc.so"), machine / "site/nvidia/cu13/include"
    install_headers([own], (13, 70))
    alone = toolkit_of(library, (13, 70))
    install_headers([machine / "home/include"] * 3, other)
    found = toolkit_of(library, (13, 70))
    assert found.headers == (str(own), *[str(machine / "home/include")] * used)
    assert (found.identity != alone.identity) == used


def test_nvrtc_and_headers_below_the_floor_are_refused(machine):
    library = write(machine / "site/nvidia/cuda_nvrtc/lib/libnvrtc.so")
    with pytest.raises(BackendError, match=r"found NVRTC 12\.5 in .*libnvrtc\.so, but cubepack needs 12\.6 or later"):
        toolkit_of(library, (12, 5))
    install_headers([machine / "site/nvidia/cuda_runtime/include"], (12, 4))
    with pytest.raises(BackendError, match=r"found CUDA headers 12\.4 in .*include, but cubepack needs 12\.6 or later"):
        toolkit_of(library, (12, 6))


def test_a_cupy_below_the_floor_is_refused(cuda):
    program = """
        import cupy, cubepack
        from tests.test_devices import add, zeros
        cupy.__version__ = "13.5.1"
        try:
            add(1, zeros())
        except cubepack.BackendError as error:
            print(error)
    """
    assert re.match(r"found CuPy 13\.5\.1, but cubepack needs 13\.6 or later", run_python("-c", with_driver(program)))


def test_a_cached_first_call_starts_no_process_and_imports_no_compiler(cuda):
    from .test_devices import add, zeros

    add(1, zeros())
    program = """
        import sys, cuda.pathfinder  # which runs ldconfig as it is imported, by CuPy from its release 14
        from tests.test_devices import add, zeros
        x, events = zeros(), []
        sys.addaudithook(lambda event, details: events.append(details[0] if event == "import" else event))
        add(1, x)
        print(*{"subprocess.Popen", "os.posix_spawn", "os.fork", "cuda.bindings"}.intersection(events))
        from cubepack.backends.cuda.toolkit import toolkit
        from cuda.bindings import nvrtc
        assert toolkit().version == nvrtc.nvrtcVersion()[1:]
        print(*toolkit().headers, sep="\\n")
    """
    unwanted, *folders = run_python("-c", with_driver(program)).splitlines()
    assert unwanted == ""
    assert Path(folders[0], "cuda_fp16.h").is_file()


@pytest.mark.parametrize("options", [(), ("-default-device",), ("--device-as-default-execution-space",)])
def test_a_raw_kernels_helper_needs_no_execution_space(cuda, options):
    source = 'int twice(int x) { return 2 * x; } extern "C" __global__ void k(int* out) { *out = twice(21); }'
    cuda.run(RawKernel(source, "k", options), (1,), (1,), (out := np.zeros(1, "i4"),))
    assert out[0] == 42
