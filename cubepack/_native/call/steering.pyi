from typing_extensions import disjoint_base

from .request import Candidate

@disjoint_base
class Steering:
    @property
    def candidates(self) -> tuple[Candidate, ...]: ...

@disjoint_base
class CallObserver: ...
