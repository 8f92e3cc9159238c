"""`k.autotune(...)`: a kernel that chooses some constants, or its block, by timing them."""

import contextlib
import hashlib
import inspect
import itertools
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple, TypeAlias

from .._native.arrays.dynamo import untraced
from .._native.call.prepared import PreparedCall
from .._native.call.request import Candidate, Request
from .._native.call.tuner import MAX_SIZES, Tuner, Witness
from .._native.launch.executable import launches_are_intercepted
from ..backends.base import Artifact
from ..backends.cache import store
from ..backends.cache.includes import headers_digest, with_machines_options
from ..codegen.expressions import Formula, Operation, Tree
from ..kernels.definition import Definition
from ..kernels.interface import Handle
from ..kernels.names import Term, Terms, listed
from ..kernels.params.constant import Constant
from .timing import workbench_for
from .tuning_contest import Contest

Choice: TypeAlias = dict[str, Any]
Candidates: TypeAlias = Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]]

BLOCK = "block"

_RULES = "tuned by rules 2"  # part of a choice's key: raise it when candidates that passed before would be refused
_ATTEMPTS = 3  # calls in one process that try a candidate whose failure may pass; each can cost a compile


class Tuning:
    """What a `TunedKernel` is made of: a twin of `plain` that takes the tuned constants by keyword, and its tuner."""

    def __init__(self, plain: Handle, candidates: Candidates, key: Terms, scratch: Iterable[str] = ()) -> None:
        definition, settings = plain.definition, plain.settings
        self.key = tuple(listed(key))
        self.scratch = _scratch_of(definition, scratch)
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
        ways = dict(map(self._candidate, self.choices))
        self.tuner = _Tuner(self.twin, self.constants, ways, self.key, self.scratch)

    def _candidate(self, choice: Choice) -> tuple[Candidate, Handle]:
        way = self.twin.using(**{BLOCK: choice[BLOCK]} if BLOCK in choice and self.tunes_block else {})
        leaves = self.twin.definition.names.by_path
        return Candidate(choice, way.kernel, {leaves[name].slot: choice[name] for name in self.constants}), way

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


def _scratch_of(definition: Definition, scratch: Iterable[str]) -> tuple[str, ...]:
    who = f"{definition.name}(): autotune()"
    if not isinstance(scratch, Iterable):
        raise TypeError(f"{who} takes the names of outputs for scratch, not {scratch!r}")
    given = (scratch,) if isinstance(scratch, str) else tuple(scratch)
    outputs = [leaf.path for leaf in definition.names.leaves if leaf.access in ("Out", "InOut")]
    for name in given:
        if name not in outputs:
            raise ValueError(f"{who} has {name!r} in scratch, but the outputs are {', '.join(outputs) or 'none'}")
    if given and set(given) == set(outputs):
        raise ValueError(f"{who} has every output in scratch, which leaves nothing to compare the candidates by")
    return tuple(name for name in outputs if name in given)


def _key_formulas(definition: Definition, key: Sequence[Term], tuned: Sequence[str]) -> list[Formula]:
    """In terms of what is known before a candidate is chosen, and so before an output is allocated."""
    if len(key) > MAX_SIZES:
        raise ValueError(f"{definition.name}(): key has {len(key)} expressions, but the limit is {MAX_SIZES}")

    def expanded(tree: Tree) -> Tree:
        if isinstance(tree, Operation):
            return Operation(tree.name, expanded(tree.left), expanded(tree.right))
        return (
            definition.computed_axes[tree].tree if isinstance(tree, str) and tree in definition.computed_axes else tree
        )

    formulas = [each._replace(tree=expanded(each.tree)) for each in (definition.names.formula(t, "key") for t in key)]
    for formula in formulas:
        for name in formula.names():
            if name in tuned:
                raise ValueError(f"{formula.label} uses {name}, which is tuned")
            if _is_unknown(definition, name):
                raise ValueError(
                    f"{formula.label} uses {name}, which may not be allocated yet; use its axes, or an input's size"
                )
    return formulas


def _is_unknown(definition: Definition, name: str) -> bool:
    """Whether it has a value only once the outputs are allocated."""
    return name in definition.computed_axes or definition.names.needs_allocation(name)


def _figures_of(definition: Definition, settings: Iterable[Mapping[str, Any]], tuned: Sequence[str]) -> list[Formula]:
    """The axes, sizes and scalars on which it depends whether a candidate can launch."""
    terms = [term for each in settings for option in ("grid", BLOCK, "cluster") for term in listed(each[option])]
    formulas = [definition.names.formula(term, "grid") for term in terms if isinstance(term, str)]
    formulas += [
        *definition.requirements,
        *definition.computed_axes.values(),
        *(a.extents[0] for a in definition.shared),
    ]
    names = [*definition.names.axes, *(f"{leaf.path}.size" for leaf in definition.names.leaves if leaf.access)]
    names += [name for formula in formulas for name in formula.names()]
    known = sorted(name for name in set(names) - set(tuned) if not _is_unknown(definition, name))
    return [Formula(f"{definition.name}(): {name}", name) for name in known]


class _Verdict(NamedTuple):
    """What is known of one bucket, with each candidate as its place in the list."""

    winners: list[int]  # the fastest, and then the fastest of the rest at each size where all before it failed
    unlucky: list[int]  # these took no part, for a cause that may have passed by now


class _Tuner(Tuner):
    def __init__(
        self,
        twin: Handle,
        tuned: Sequence[str],
        candidates: Mapping[Candidate, Handle],
        key: Sequence[Term],
        scratch: Sequence[str],
    ) -> None:
        definition, names = twin.definition, twin.definition.names
        sizes = _key_formulas(definition, key, tuned)
        figures = _figures_of(definition, [each.settings for each in candidates.values()], tuned)
        natives = ([formula.native(names.resolve) for formula in formulas] for formulas in (sizes, figures))
        super().__init__(twin.signature, tuned, candidates, *natives)
        self.scratch = tuple(scratch)
        self._scratch = {names.by_path[name].slot for name in scratch}
        self._varying = {*tuned, "threads", "walk", "address", "device"}  # of a variant's traits
        self._identity = repr(
            ([candidate.choice for candidate in candidates], key, scratch, sorted(twin.settings.items()))
        )
        self._verdicts: dict[str, _Verdict] = {}  # by cache key; the disk may be what is failing
        self._attempts: Counter[str] = Counter()  # at a bucket's unlucky candidates

    @untraced
    def choose(
        self, request: Request, device: int | None, bucket: int, cleared: Set[int]
    ) -> tuple[Candidate, list[Candidate]]:
        """Also gives the winners that are final. Where nothing can be timed, it takes the first that can launch."""
        with contextlib.closing(Contest(request, device, self._scratch, cleared)) as contest:
            return self._choose(contest, device, bucket)

    def _choose(self, contest: Contest, device: int | None, bucket: int) -> tuple[Candidate, list[Candidate]]:
        first, prepared = next(contest.accepting(self.candidates), (None, None))
        if first is None or prepared is None:
            raise contest.failure()
        if device is None:  # it is being compiled ahead
            return first, []
        bench = workbench_for(prepared)
        may_time = not (bench.is_capturing() or launches_are_intercepted())
        key, may_store = self._cache_key(prepared, bench.identity(), bucket)
        if key not in self._verdicts and may_store and (entry := store.load(key)):
            self._verdicts[key] = _Verdict(**entry.facts)
        verdict = self._verdicts.get(key, _Verdict([], []))
        if may_time and any(contest.entrants(self._at(verdict.unlucky))):
            verdict = _Verdict([], [])
        winner = next((entrant.candidate for entrant in contest.entrants(self._at(verdict.winners))), None)
        if winner is None:
            entrants = []
            for entrant in contest.entrants(self.candidates):
                if entrant.launches and not may_time:
                    return entrant.candidate, []
                entrants.append(entrant)
            if not entrants:
                raise contest.failure()
            if not any(entrant.launches for entrant in entrants):
                return entrants[0].candidate, []
            winner = contest.fastest(entrants, bench)
            unlucky = {*verdict.unlucky, *map(self.candidates.index, contest.unlucky())}
            verdict = self._verdicts[key] = _Verdict([*verdict.winners, self.candidates.index(winner)], sorted(unlucky))
            if may_store:
                store.save(key, Artifact(b"", verdict._asdict()))
        self._attempts[key] += may_time
        is_final = not verdict.unlucky or self._attempts[key] >= _ATTEMPTS
        return winner, self._at(verdict.winners) if is_final else []

    def _at(self, places: Iterable[int]) -> list[Candidate]:
        return [self.candidates[place] for place in places]

    def _cache_key(self, prepared: PreparedCall, device: str, bucket: int) -> tuple[str, bool]:
        """Also says whether it covers every header. If not, it is good for this process only."""
        variant = prepared.snapshot()[0]
        source = variant.recipe.signature.definition.source
        traits = {name: value for name, value in variant.traits().items() if name not in self._varying}
        options = with_machines_options(source.options)
        headers, complete = headers_digest(f"{source.preamble}\n{source.body}", options, source.include_dirs)
        code = [source.name, source.body, source.preamble, source.options, headers, source.walk.__name__]
        shape = repr(([each.annotation for each in source.parameters], source.over, source.require, source.shared))
        rules = {part: text for part, (text, _) in source.rules.items()}
        parts = [_RULES, self._identity, code, rules, shape, repr(source.axes), traits, device, bucket]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest(), complete
