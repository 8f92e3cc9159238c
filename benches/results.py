"""Figures, and the targets that they are held to."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    label: str  # what it was measured on


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True)
class Target:
    """A bound on one figure, or on its ratio to another."""

    claim: str
    figure: str
    over: str | None
    bound: float
    is_minimum: bool = False

    def measure(self, values: Mapping[str, float]) -> float | None:
        if self.figure not in values or (self.over and self.over not in values):
            return None
        return values[self.figure] / (values[self.over] if self.over else 1)

    def status(self, measured: float | None) -> str:
        if measured is None:
            return "not measured"
        return "met" if (measured >= self.bound if self.is_minimum else measured <= self.bound) else "missed"


def faster(subject: str, times: float, than: str) -> Target:
    claim = "no slower than" if times == 1 else f"{times:g} times less than"
    return Target(f"{subject}: {claim} {than}", than, subject, times, is_minimum=True)


def within(subject: str, times: float, of: str) -> Target:
    return Target(f"{subject}: within {times:g} times {of}", subject, of, times)


def at_most(subject: str, bound: float, unit: str = "") -> Target:
    return Target(f"{subject}: at most {bound:g} {unit}".strip(), subject, None, bound)


def is_ours(name: str) -> bool:
    return "cubepack" in name


@dataclass(frozen=True)
class SuiteResult:
    name: str
    title: str
    figures: list[Figure]
    notes: list[str]
    targets: list[Target]

    def verdicts(self) -> list[tuple[Target, float | None, str]]:
        values = {figure.name: figure.value for figure in self.figures}
        measured = [(target, target.measure(values)) for target in self.targets]
        return [(target, value, target.status(value)) for target, value in measured]
