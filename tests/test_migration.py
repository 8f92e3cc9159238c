"""scripts/migrate-bundle, with the release that it builds from git."""

import os
import subprocess
import sys

import pytest

from cubepack.tools import bundle_file

from .programs import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.cpu]
SHIPPED = ROOT / "tests" / "fixtures" / "shipped"


def contents(path):
    return {(entry.key, entry.part, entry.target): entry.artifact() for entry in bundle_file.read(path).entries}


def test_it_makes_the_fixture_that_other_tests_serve_with_no_compiler(tmp_path):
    if subprocess.run(["git", "-C", ROOT, "cat-file", "-e", "c69b4b2"], capture_output=True, check=False).returncode:
        pytest.skip("this is not a clone that has the release's commit")
    old, new = SHIPPED / "format_1.cubepack", tmp_path / "new.cubepack"
    command = [sys.executable, ROOT / "scripts" / "migrate-bundle", old, new, SHIPPED / "program.py", "use", old]
    quick_build = {**os.environ, "CUBEPACK_BUILD_FLAGS": "-O0 -UCYTHON_INLINE -w"}
    printed = subprocess.run(command, env=quick_build, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert "28 of the 28 entries" in printed
    assert contents(new) == contents(SHIPPED / "migrated.cubepack")
