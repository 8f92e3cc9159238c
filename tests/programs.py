"""Running a few lines of Python in a process of their own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

from . import recorder

ROOT = Path(__file__).parent.parent


def run_python(*arguments, cwd=ROOT, **environment):
    """What it prints. It must succeed."""
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
    settings = {**os.environ, "PYTHONPATH": path, **{name: str(value) for name, value in environment.items()}}
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, cwd=cwd, env=settings, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def with_driver(code):
    """`code`, set up to use the same CUDA driver as this process."""
    return "import tests.recorder; tests.recorder.install()\n" * recorder.installed() + textwrap.dedent(code)
