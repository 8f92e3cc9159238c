"""The printed tables and the JSON file."""

import importlib.metadata
import json
import os
import platform
import re
from dataclasses import asdict
from pathlib import Path

from .results import SuiteResult
from .session import Session

PACKAGES = re.compile(r"cubepack|numpy|cupy.*|cuda.core|numba.*|torch|triton|warp.lang")


def format_value(value: float, unit: str = "") -> str:
    if unit == "ns" and value >= 1e5:
        value, unit = (value / 1e6, "ms") if value >= 1e6 else (value / 1e3, "µs")
    digits = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{digits} {unit}".strip()


def processor() -> str:
    model = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


def print_suite(result: SuiteResult) -> None:
    print(f"\n{result.name}: {result.title}")
    for figure in result.figures:
        print(f"  {figure.name:<54}{format_value(figure.value, figure.unit):>18}  {figure.label}")
    for note in result.notes:
        print(f"  ({note})")


def print_targets(results: list[SuiteResult]) -> None:
    print(f"\n{'status':<14}{'measured':>9}  target")
    for result in results:
        for target, measured, status in result.verdicts():
            print(f"{status:<14}{'-' if measured is None else format_value(measured):>9}  {target.claim}")


def write_json(path: Path, session: Session, results: list[SuiteResult]) -> None:
    installed = {each.name or "": each.version for each in importlib.metadata.distributions()}
    report = {
        "driver": session.label,
        "processor": processor(),
        "python": platform.python_version(),
        "packages": {name: installed[name] for name in sorted(installed) if PACKAGES.fullmatch(name)},
        "quick": session.quick,
        "suites": {result.name: _suite_entry(result) for result in results},
    }
    path.write_text(json.dumps(report, indent=2) + "\n")


def _suite_entry(result: SuiteResult) -> dict[str, object]:
    return {
        "title": result.title,
        "figures": [asdict(figure) for figure in result.figures],
        "notes": result.notes,
        "targets": [
            asdict(target) | {"measured": measured, "status": status} for target, measured, status in result.verdicts()
        ],
    }
