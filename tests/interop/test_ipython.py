"""IPython's own `In` and `Out`, used by mistake."""

from ..programs import run_python

SESSION = """
import sys
from IPython.core.interactiveshell import InteractiveShell
sys.stderr = sys.stdout
shell = InteractiveShell.instance()
DEFINITION = "@kernel(over='out')\\ndef k(x: In[f32], out: Out[f32]): return ''"
for cell in [
    "from cubepack import f32, kernel",
    "In['first']",
    DEFINITION,
    "from __future__ import annotations\\n" + DEFINITION,
    "from cubepack import In, Out\\n" + DEFINITION,
]:
    print("<cell>")
    shell.run_cell(cell)
"""


def test_the_mistake_is_named_and_nothing_else_is(tmp_path):
    cells = run_python("-c", SESSION, IPYTHONDIR=tmp_path).split("<cell>")[1:]
    assert ["from cubepack import In, Out` first" in cell for cell in cells] == [False, False, True, True, False]
