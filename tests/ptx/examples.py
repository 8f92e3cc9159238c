import runpy
from types import SimpleNamespace

import pytest

from ..programs import ROOT

EXAMPLES = ROOT / "examples"


def load_example(file):
    """Its names, with its neighbours importable and its `main` not run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLES)
        return SimpleNamespace(**runpy.run_path(str(EXAMPLES / file)))
