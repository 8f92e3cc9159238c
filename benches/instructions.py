"""Count the instructions in each cubepack call with callgrind, which a noisy machine cannot disturb."""

import argparse
import gc
import importlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests import recorder

from .sources import host_library
from .timing import Case

SUITES = ("launch", "call_kinds", "elementwise", "foreach", "raw", "tensor_maps", "scaling", "packing", "cpu", "tuning")
CALLS = 2000


def count_under_callgrind(suites: list[str]) -> None:
    """Dump one profile for each case, labelled with its number of calls and its name."""
    recorder.install(devices=1, record=False)
    control = host_library("callgrind_control.cpp")

    def count(case: Case) -> None:
        timer, loops = case.timer(), CALLS // case.calls
        timer.timeit(50)  # compiles, and lets the interpreter specialize the loop
        gc.collect()
        control.start_counting()
        timer.timeit(loops)
        control.stop_counting(f"{loops * case.calls} {case.name}".encode())

    count(Case("empty loop, in every figure", "pass", {}))
    for suite in suites:
        for case in importlib.import_module(f"benches.suites.{suite}").own_cases():
            count(case)


def print_profiles(folder: Path) -> None:
    print(f"{'instructions per call, stand-in driver or CPU':<52}profile, for callgrind_annotate")
    for profile in sorted(folder.glob("callgrind.out.*"), key=lambda path: int(path.suffix[1:])):
        text = profile.read_text()
        label = re.search(r"^desc: Trigger: Client Request: (\d+) (.+)$", text, re.MULTILINE)
        total = re.search(r"^totals: (\d+)", text, re.MULTILINE)
        if label and total:
            print(f"{label[2]:<42}{int(total[1]) / int(label[1]):>8,.0f}  {profile}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benches.instructions", description=__doc__)
    parser.add_argument("--only", action="append", choices=SUITES, help="a suite; may be repeated")
    parser.add_argument("--out", type=Path, default=Path("build/bench"), help="folder for the profiles")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        count_under_callgrind(options.only or list(SUITES))
        return 0
    if shutil.which("valgrind") is None:
        parser.error("valgrind is not installed")

    folder = options.out / "callgrind"
    folder.mkdir(parents=True, exist_ok=True)
    for stale in folder.glob("callgrind.out*"):
        stale.unlink()
    valgrind = [
        "valgrind",
        "-q",
        "--tool=callgrind",
        "--instr-atstart=no",
        f"--callgrind-out-file={folder}/callgrind.out",
    ]
    command = [*valgrind, sys.executable, "-m", "benches.instructions", "--inside", *sys.argv[1:]]
    # Idle BLAS threads spin, and would be counted.
    finished = subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"})
    print_profiles(folder)
    return finished.returncode


if __name__ == "__main__":
    sys.exit(main())
