"""Measurements that need a fresh process. Each module prints its result as JSON."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any


def run_probe(name: str, *arguments: object, **environment: str) -> Any:
    finished = subprocess.run(
        [sys.executable, "-m", f"{__name__}.{name}", *map(str, arguments)],
        cwd=Path(__file__).parents[2],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(finished.stdout.splitlines()[-1])
