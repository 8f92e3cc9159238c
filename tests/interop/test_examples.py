"""The examples and the manual page check their own results."""

import re
import runpy
from importlib.util import find_spec

import pytest

from ..programs import ROOT, run_python


def test_the_custom_op_example():
    assert "match" in run_python("examples/torch_custom_op.py")


@pytest.mark.parametrize("name", ["torch_operator", "torch_training"])
def test_the_operator_examples(name, capsys):
    runpy.run_path(str(ROOT / f"examples/{name}.py"), run_name="__main__")
    assert "match" in capsys.readouterr().out


@pytest.mark.skipif(not find_spec("distributed"), reason="Dask is not installed")
def test_the_dask_example_leaves_one_entry_in_the_shared_cache(tmp_path):
    cache = tmp_path / "cache"
    printed = run_python("examples/dask_stencil.py", CUBEPACK_CACHE_DIR=cache, DASK_TEMPORARY_DIRECTORY=tmp_path)
    assert "on 2 workers match" in printed
    assert len(list(cache.glob("*.kernel"))) == 1


@pytest.mark.parametrize("page", ["interop.md", "operators.md"])
def test_the_manual_page(tmp_path, page):
    blocks = re.findall(r"(?ms)^```python\n(.*?)^```", (ROOT / "docs" / page).read_text())
    assert blocks
    (tmp_path / "page.py").write_text("\n".join(blocks))
    run_python("page.py", cwd=tmp_path)
