"""Cases recorded from the packer of CubeCL 0.10.0. CUBEPACK_TEST_VECTORS names a folder with a fuller set."""

import json
import os
from pathlib import Path


def cases(name):
    folder = Path(os.environ.get("CUBEPACK_TEST_VECTORS") or Path(__file__).parent)
    return [json.loads(line) for line in (folder / f"{name}.jsonl").read_text().splitlines()]
