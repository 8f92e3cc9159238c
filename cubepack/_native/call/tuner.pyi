from collections.abc import Iterable
from typing import final

from typing_extensions import disjoint_base

from ..launch.expression import Expression
from .request import Candidate
from .signature import Signature
from .steering import Steering

MAX_SIZES: int
UNSUITED: tuple[type[Exception], ...]
OPERATIONS: tuple[str, ...]

@final
class Bucket: ...

@final
class Buckets: ...

@disjoint_base
class Tuner(Steering):
    def __init__(
        self,
        signature: Signature,
        hidden: Iterable[str],
        candidates: Iterable[Candidate],
        key: Iterable[Expression],
        figures: Iterable[Expression],
    ) -> None: ...

@final
class Witness(Steering):
    def __new__(cls, tuner: Tuner) -> Witness: ...
    @property
    def winner(self) -> Candidate: ...
