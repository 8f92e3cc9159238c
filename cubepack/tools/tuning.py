"""`k.autotune(...)`: a kernel that chooses some constants, or its block, by timing them."""

import hashlib
import inspect
import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from .._native.call.prepared import PreparedCall
from .._native.call.request import Candidate, Request
from .._native.call.tuner import MAX_SIZES, Tuner, Witness
from .._native.launch.executable import launches_are_intercepted
from ..backends.base import Artifact
from ..backends.cache import store
from ..backends.cache.includes import headers_digest
from ..codegen.expressions import Formula
from ..kernels.definition import Definition
from ..kernels.interface import Handle
from ..kernels.names import Terms, listed
from ..kernels.params.constant import Constant
from ..kernels.recipes import KernelSignature
from .timing import workbench_for
from .tuning_contest import Contest

Choice: TypeAlias = dict[str, Any]
Candidates: TypeAlias = Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]]

BLOCK = "block"


class Tuning:
    """What a `TunedKernel` is made of: a twin of `plain` that takes the tuned constants by keyword, and its tuner."""

    def __init__(self, plain: Handle, candidates: Candidates, key: Terms) -> None:
        definition, settings = plain.definition, plain.settings
        self.key = tuple(listed(key))
        self.choices = _choices_of(definition, candidates)
        if settings["grid"] is None and not definition.walk.native().covers_work:
            raise TypeError(f"{definition.name}(): autotune() needs a grid; give it one with grid= or using(grid=...)")
        self.constants = [name for name in _constants_of(definition) if name in self.choices[0]]
        self.tunes_block = BLOCK not in self.constants and any(BLOCK in choice for choice in self.choices)
        # Last and by keyword, so that they take no position. Their defaults stand in until the tuner has chosen.
        parameters = {parameter.name: parameter for parameter in definition.source.parameters}
        for name in self.constants:
            moved = parameters.pop(name)
            parameters[name] = moved.replace(kind=moved.KEYWORD_ONLY, default=self.choices[0][name])
        self.twin = plain.redefined(definition.source._replace(parameters=tuple(parameters.values())))
        candidates_to_time = list(map(self._candidate, self.choices))
        self.tuner = _Tuner(self.twin.signature, self.constants, candidates_to_time, self.key, settings)

    def _candidate(self, choice: Choice) -> Candidate:
        block = {BLOCK: choice[BLOCK]} if BLOCK in choice and self.tunes_block else {}
        leaves = self.twin.definition.names.by_path
        constants = {leaves[name].slot: choice[name] for name in self.constants}
        return Candidate(choice, self.twin.using(**block).kernel, constants)

    def best(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Choice:
        twin, witness = self.twin.using(), Witness(self.tuner)
        twin.steer(witness)
        twin.prepare(args, kwargs)
        return dict(witness.winner.choice)


def _constants_of(definition: Definition) -> list[str]:
    return [param.path for param in definition.params if isinstance(param, Constant)]


def _choices_of(definition: Definition, candidates: Candidates) -> list[Choice]:
    """Each has every tuned constant."""
    who, constants = f"{definition.name}(): autotune()", _constants_of(definition)
    given: list[Any]
    if isinstance(candidates, Mapping):
        for name, values in candidates.items():
            if isinstance(values, str) or not isinstance(values, Iterable):
                raise TypeError(f"{who} takes a sequence of values for {name}, not {values!r}")
        given = [dict(zip(candidates, values, strict=True)) for values in itertools.product(*candidates.values())]
    else:
        given = list(candidates) if isinstance(candidates, Iterable) else [candidates]
    if not all(isinstance(choice, Mapping) for choice in given):
        raise TypeError(f"{who} takes a dict of names to their values, or a list of dicts, not {candidates!r}")
    if not any(given):
        raise ValueError(f"{who} was given no candidates")
    defaults = {parameter.name: parameter.default for parameter in definition.source.parameters}
    choices = [dict(choice) for choice in given]
    for name in dict.fromkeys(name for choice in given for name in choice):
        if name not in (*constants, BLOCK):
            raise ValueError(f"{who} cannot tune {name!r}; it can tune {', '.join([*constants, BLOCK])}")
        for choice in choices if name in constants else ():
            if name not in choice and defaults[name] is inspect.Parameter.empty:
                raise ValueError(f"{who} has the candidate {choice}, which lacks {name}, and {name} has no default")
            choice.setdefault(name, defaults[name])
    return choices


class _Tuner(Tuner):
    def __init__(
        self,
        signature: KernelSignature,
        tuned: Sequence[str],
        candidates: Sequence[Candidate],
        key: Sequence[Any],
        settings: Mapping[str, Any],
    ) -> None:
        names = signature.definition.names
        # The choice is made before an output is allocated.
        unknown = {f"{leaf.path}.size" for leaf in names.leaves if leaf.may_allocate}
        formulas: list[Formula] = [names.formula(term, "key") for term in key]
        if len(formulas) > MAX_SIZES:
            raise ValueError(f"{signature.name}(): key has {len(formulas)} expressions, but the limit is {MAX_SIZES}")
        for formula in formulas:
            for name in formula.names():
                if name in tuned or name in unknown:
                    cause = (
                        "is tuned" if name in tuned else "may not be allocated yet; use its axes, or an input's size"
                    )
                    raise ValueError(f"{formula.label} uses {name}, which {cause}")
        requirements = [
            each.native(names.resolve)
            for each in signature.definition.requirements
            if not set(tuned).isdisjoint(each.names()) and unknown.isdisjoint(each.names())
        ]
        super().__init__(signature, tuned, candidates, [each.native(names.resolve) for each in formulas], requirements)
        self._varying = {*tuned, "threads", "walk", "address", "device"}  # of a variant's traits
        self._identity = repr(([candidate.choice for candidate in candidates], key, settings))

    def choose(self, request: Request, device: int | None, buckets: int) -> tuple[Candidate, bool]:
        """Also says whether the choice is final. Where nothing can be timed, it is the first that can launch."""
        contest = Contest(request, device)
        first, prepared = next(contest.accepting(self.candidates), (None, None))
        if first is None or prepared is None:
            raise contest.failure()
        if device is None:  # it is being compiled ahead
            return first, False
        bench = workbench_for(prepared)
        key = self._cache_key(prepared, bench.identity(), buckets)
        # There are several if one did not meet the requirements at some other size in the bucket.
        winners: list[int] = entry.facts["winners"] if (entry := store.load(key)) else []
        for entrant in contest.entrants(self.candidates[at] for at in winners):
            return entrant.candidate, True
        entrants = []
        for entrant in contest.entrants(self.candidates):
            if bench.is_capturing() or launches_are_intercepted() or not entrant.launches:
                return entrant.candidate, False
            entrants.append(entrant)
        if not entrants:
            raise contest.failure()
        winner = contest.fastest(entrants, bench)
        store.save(key, Artifact(b"", {"winners": [*winners, self.candidates.index(winner)]}))
        return winner, True

    def _cache_key(self, prepared: PreparedCall, device: str, buckets: int) -> str:
        variant = prepared.snapshot()[0]
        source = variant.recipe.signature.definition.source
        traits = {name: value for name, value in variant.traits().items() if name not in self._varying}
        headers, _ = headers_digest(f"{source.preamble}\n{source.body}", source.options, source.include_dirs)
        code = [source.name, source.body, source.preamble, source.options, headers, source.walk.__name__]
        shape = repr(([each.annotation for each in source.parameters], source.over, source.require, source.shared))
        rules = {part: text for part, (text, _) in source.rules.items()}
        parts = ["tuned", self._identity, code, rules, shape, repr(source.axes), traits, device, buckets]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
