"""Each block of a guide opens with the name of its file. The files are written out, and used as the guide says."""

import os
import re
import zipfile

import pytest

from .programs import ROOT, run_python

pytestmark = [pytest.mark.slow, pytest.mark.cpu]


def files_of(guide):
    text = (ROOT / "docs" / guide).read_text()
    files = re.findall(r"(?ms)^```(?:python|toml|cpp)\n(?:#|//) (\S+)\n(.*?)^```", text)
    assert len(files) == len(re.findall(r"(?m)^```(?:python|toml|cpp)", text))
    return files


def write_out(guide, folder):
    for name, text in files_of(guide):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize("ptx", [0, 1])
def test_the_testing_guide_passes(tmp_path, ptx):
    write_out("testing.md", tmp_path)
    assert "7 passed" in run_python("-m", "pytest", "-q", cwd=tmp_path, CUBEPACK_PTX=ptx)


def test_the_testing_guide_fails_without_its_barrier_or_its_excuse(tmp_path):
    write_out("testing.md", tmp_path)
    for name, removed in [("rows.py", "__syncthreads();"), ("test_find.py", "ignore=any_winner_will_do")]:
        (tmp_path / name).write_text((tmp_path / name).read_text().replace(removed, ""))
    printed = run_python("-c", "import pytest; pytest.main(['-q', '-k', 'not card'])", cwd=tmp_path)
    assert "5 failed" in printed
    assert "row_sums(): race on shared memory" in printed and "find(): race on global memory" in printed


def test_the_shipping_guide_makes_a_wheel_that_needs_no_compiler(tmp_path):
    project, installed = tmp_path / "project", tmp_path / "installed"
    write_out("shipping.md", project)
    run_python("export.py", cwd=project)
    run_python("-m", "pip", "wheel", "--no-deps", "--no-build-isolation", ".", cwd=project)
    zipfile.ZipFile(project / "gains-1.0-py3-none-any.whl").extractall(installed)
    check = "import sys; sys.modules['cuda'] = None\n" + (project / "check.py").read_text()
    run_python("-c", check, cwd=installed, PATH=os.devnull, CXX="", CUBEPACK_CACHE_DIR=tmp_path / "empty")


def test_the_porting_guide_quotes_the_example():
    """tests/interop runs the example itself, whose compile takes a minute."""
    quotes = files_of("porting.md")
    assert quotes
    for name, text in quotes:
        assert text in (ROOT / "examples/extension" / name).read_text()
