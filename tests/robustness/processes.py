"""Running a script in a fresh interpreter, for what could end, hang or change this one."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HANG_SECONDS = 180

_PRELUDE = """
import logging, os, signal, sys, threading, time
import numpy as np
from cubepack import *
logging.basicConfig(format="%(message)s")
logging.getLogger("cubepack").setLevel(logging.INFO)
"""


def start(script, *arguments, **environment):
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = {"PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": 1, **environment}  # its idle threads spin
    return subprocess.Popen(
        [sys.executable, "-c", _PRELUDE + textwrap.dedent(script), *map(str, arguments)],
        env={**os.environ, **{name: str(value) for name, value in environment.items()}},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,  # so that a hung one can be ended with its children
    )


def finish(process, status=0):
    """Its output and its log."""
    try:
        output, log = process.communicate(timeout=HANG_SECONDS)
    except BaseException:
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
        raise
    assert process.returncode == status, log
    return output.strip(), log


def run(script, *arguments, **environment):
    return finish(start(script, *arguments, **environment))
