from collections.abc import Iterable
from typing import final

from typing_extensions import disjoint_base

from ..launch.expression import Expression
from .request import Candidate
from .signature import Signature
from .steering import Steering

MAX_SIZES: int
OPERATIONS: tuple[str, ...]

@final
class Winners: ...

@disjoint_base
class Tuner(Steering):
    def __init__(
        self,
        signature: Signature,
        hidden: Iterable[str],
        candidates: Iterable[Candidate],
        key: Iterable[Expression],
        requirements: Iterable[Expression],
    ) -> None: ...

@final
class Witness(Steering):
    def __new__(cls, tuner: Tuner) -> Witness: ...
    @property
    def winner(self) -> Candidate: ...
