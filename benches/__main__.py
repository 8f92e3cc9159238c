"""Measure cubepack beside its peers. A missed target is reported; only a suite that breaks fails the run."""

import argparse
import importlib
import sys
import traceback
from pathlib import Path

from . import suites
from .chart import write_chart
from .report import print_suite, print_targets, processor, write_json
from .results import Figure, Note, SuiteResult
from .session import CPU, Driver, Session, open_session


def run_suite(name: str, session: Session) -> SuiteResult:
    suite = importlib.import_module(f"{suites.__name__}.{name}")
    title = str(suite.__doc__).splitlines()[0]
    if getattr(suite, "NEEDS_GPU", False) and session.driver is Driver.DO_NOTHING:
        return SuiteResult(name, title, [], ["needs a GPU"], suite.TARGETS)
    produced = list(suite.run(session))
    figures = [each for each in produced if isinstance(each, Figure)]
    notes = [each.text for each in produced if isinstance(each, Note)]
    if session.driver is Driver.SIMULATED and any(figure.label != CPU for figure in figures):
        figures = [figure for figure in figures if figure.label == CPU]
        notes.append(f"ran on a {session.label} that simulates the GPU, so its figures are left out")
    return SuiteResult(name, title, figures, notes, suite.TARGETS)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benches", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run, too short for figures to quote")
    parser.add_argument("--only", action="append", choices=suites.NAMES, help="a suite; may be repeated")
    parser.add_argument("--out", type=Path, default=Path("build/bench"), help="folder for the JSON and chart")
    options = parser.parse_args()

    session = open_session(options.quick)
    print(f"{processor()}; {session.label}{'; quick run' if session.quick else ''}")
    results, broken = [], []
    for name in options.only or suites.NAMES:
        try:
            results.append(run_suite(name, session))
        except Exception:  # the other suites are still worth having
            traceback.print_exc()
            broken.append(name)
        else:
            print_suite(results[-1])
    print_targets(results)

    options.out.mkdir(parents=True, exist_ok=True)
    write_json(options.out / "results.json", session, results)
    charted = write_chart(options.out / "launch.svg", results)
    print(f"\nWrote results.json{' and launch.svg' if charted else ''} in {options.out}")
    if broken:
        print(f"These suites broke: {', '.join(broken)}", file=sys.stderr)
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())
