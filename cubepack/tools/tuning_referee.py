"""Running a tuned kernel's candidates on copies of the arrays, and refusing them unless they give one result."""

import functools
from collections.abc import Callable, Mapping, Sequence, Set
from typing import NamedTuple, NoReturn, TypeAlias

import numpy as np

from .._native.call.prepared import PreparedCall
from .._native.call.rehearsal import MovedLaunch
from .._native.call.request import Candidate
from .timing import Array, Stage, arrays_of
from .tuning_values import (
    bits_of,
    differences,
    is_float,
    mark,
    may_be_rounding,
    nudge_for,
    nudged,
    numbers_of,
    parts_of,
    slack_from,
)

Values: TypeAlias = dict[int, np.ndarray]  # of some arrays, by slot

_FRESH = 0xFF  # each byte of a new output: NaN, or -1
_NUDGES = 4
_NOBODY = -1


class Slots(NamedTuple):
    cleared: Set[int]  # outputs that were passed, but that the real launch will clear
    allocated: Set[int]  # outputs that the caller left out
    scratch: Set[int]  # outputs that are not compared
    overwritten: Set[int]  # outputs whose old values are no input


class Trial:
    """One candidate's call, moved to a stage's copies."""

    def __init__(self, candidate: Candidate, prepared: PreparedCall, stage: Stage, slots: Slots) -> None:
        self.choice, self._stage, self._slots = candidate.choice, stage, slots
        self.arrays = {array.slot: array for array in arrays_of(prepared)}
        self.compared = [slot for slot, array in self.arrays.items() if array.written and slot not in slots.scratch]
        self.launch: MovedLaunch = stage.bind(prepared)

    def reset(self) -> None:
        self._stage.reset()
        for slot in self._slots.allocated:  # fresh memory may well hold an earlier, right result
            self._stage.fill(self.arrays[slot], _FRESH)

    def fetch(self, slots: Sequence[int]) -> Values:
        return {slot: self._stage.fetch(self.arrays[slot]) for slot in slots}

    def run(self, changes: Mapping[int, np.ndarray]) -> Values:
        """From the caller's values, with these in place of some."""
        self.reset()
        for slot, values in changes.items():
            self._stage.store(self.arrays[slot], values)
        try:
            self.launch()
        except Exception as error:
            error.add_note(f"It was being tuned, with {self.choice}.")
            raise
        return self.fetch(self.compared)


class Referee:
    """`prepare` gives a candidate's call afresh, loaded."""

    def __init__(self, name: str, stage: Stage, slots: Slots, prepare: Callable[[Candidate], PreparedCall]) -> None:
        self._name, self._stage, self._slots, self._prepare = name, stage, slots, prepare
        self.trials: dict[Candidate, Trial] = {}  # those that have run, and agree
        self._expected: Values = {}  # the first one's results
        self._old: Values = {}  # what the overwritten outputs start as
        self._unchanged: dict[int, list[np.ndarray]] = {}  # in each part of those, where some trial changed nothing

    def admit(self, candidate: Candidate, prepared: PreparedCall) -> None:
        """Runs it, and raises unless it agrees with the first."""
        trial = Trial(candidate, prepared, self._stage, self._slots)
        results = trial.run({})
        if self.trials:
            self._compare(candidate, trial, results)
        else:
            self._start(trial, results)
        self.trials[candidate] = trial
        for slot, old in self._old.items():
            for where, before, after in zip(self._unchanged[slot], parts_of(old), parts_of(results[slot]), strict=True):
                where |= bits_of(before) == bits_of(after)

    def _start(self, trial: Trial, results: Values) -> None:
        pointers = [array.pointer for array in trial.arrays.values()]
        # An elementwise output may be the very view that an input is.
        apart = [slot for slot in trial.compared if pointers.count(trial.arrays[slot].pointer) == 1]
        trial.reset()
        self._expected, self._old = results, trial.fetch([slot for slot in apart if slot in self._slots.overwritten])
        for slot, old in self._old.items():
            self._unchanged[slot] = [np.zeros(part.shape, bool) for part in parts_of(old)]

    def _compare(self, candidate: Candidate, trial: Trial, results: Values) -> None:
        first = next(iter(self.trials.values()))
        for slot, expected in self._expected.items():
            array, got = trial.arrays[slot], results[slot]
            if got.shape != expected.shape:
                raise ValueError(
                    f"{self._name}(): the candidates disagree on a shape: {array.name}.shape is {expected.shape} with "
                    f"{first.choice}, but {got.shape} with {trial.choice}; if it is only working memory, "
                    f"give autotune() scratch=({array.name!r},)"
                )
        slacks: list[dict[int, list[np.ndarray]]] = []
        for slot, expected in self._expected.items():
            for at, (one, other) in enumerate(zip(numbers_of(expected), numbers_of(results[slot]), strict=True)):
                differs = differences(one, other)
                if differs.any() and may_be_rounding(one[differs], other[differs]):
                    slacks = slacks or [self._first_slack, self._slack(candidate, results)]
                    # The smaller, since a wrong candidate may be erratic too.
                    differs = differences(one, other, np.minimum(*(each[slot][at] for each in slacks)))
                if differs.any():
                    self._refuse(trial.arrays[slot], differs, first, trial, results[slot])

    @functools.cached_property
    def _first_slack(self) -> dict[int, list[np.ndarray]]:
        return self._slack(next(iter(self.trials)), self._expected)

    @functools.cached_property
    def _whole_stage(self) -> Stage:
        prepared = self._prepare(next(iter(self.trials)))
        return Stage(self._stage.bench, prepared, self._slots.allocated, self._slots.cleared, with_inputs=True)

    def _slack(self, candidate: Candidate, results: Values) -> dict[int, list[np.ndarray]]:
        """The error that rounding may leave in each result. Where every sum cancels, the results do not show how
        large the terms were. How far they move when the inputs are nudged does."""
        trial = Trial(candidate, self._prepare(candidate), self._whole_stage, self._slots)
        trial.reset()
        read = [slot for slot in trial.arrays if slot not in {*self._slots.allocated, *self._old}]
        inputs = {slot: values for slot, values in trial.fetch(read).items() if any(map(is_float, parts_of(values)))}
        nudge, random = nudge_for([*inputs.values(), *results.values()]), np.random.default_rng(0)
        runs = [
            trial.run({slot: nudged(values, nudge, random) for slot, values in inputs.items()}) for _ in range(_NUDGES)
        ]
        return {
            slot: [
                slack_from(numbers, others, nudge)
                for numbers, *others in zip(numbers_of(values), *(numbers_of(run[slot]) for run in runs), strict=True)
            ]
            for slot, values in results.items()
        }

    def check_all_is_written(self) -> None:
        """An element that a candidate did not change may hold the right value from before. So all run again with
        other values there, and none may leave one as it is if another stores the result over it."""
        marked = {slot: old.copy() for slot, old in self._old.items() if any(map(np.any, self._unchanged[slot]))}
        if len(self.trials) < 2 or not marked:
            return
        for slot, values in marked.items():
            for part, where in zip(parts_of(values), self._unchanged[slot], strict=True):
                mark(part, where)
        # For each number, by its place among the trials, one that left the mark and one that stored the result.
        leavers, storers = (
            {slot: [np.full(where.shape, _NOBODY, np.int32) for where in self._unchanged[slot]] for slot in marked}
            for _ in range(2)
        )
        trials = list(self.trials.values())
        for place, trial in enumerate(trials):
            results = trial.run(marked)
            for slot, values in marked.items():
                parts = map(parts_of, (values, results[slot], self._expected[slot]))
                for where, leaver, storer, before, after, expected in zip(
                    self._unchanged[slot], leavers[slot], storers[slot], *parts, strict=True
                ):
                    left = bits_of(before) == bits_of(after)
                    leaver[where & left] = storer[where & ~left & ~differences(expected, after)] = place
                    if (differs := (leaver != _NOBODY) & (storer != _NOBODY)).any():
                        right, wrong = (trials[each.flat[differs.argmax()]] for each in (storer, leaver))
                        self._refuse(trial.arrays[slot], differs, right, wrong, None)

    def _refuse(
        self, array: Array, differs: np.ndarray, right: Trial, wrong: Trial, got: np.ndarray | None
    ) -> NoReturn:
        differs = np.asarray(differs.reshape(*array.shape, -1).any(-1))  # a record's field may be an array
        at = tuple(map(int, np.unravel_index(differs.argmax(), differs.shape)))
        raise ValueError(
            f"{self._name}(): the candidates disagree in {differs.sum()} of {differs.size} elements: "
            f"{array.name}{list(at)} is {self._expected[array.slot][at]} with {right.choice}, "
            f"but {'is not written' if got is None else got[at]} with {wrong.choice}"
        )
