from collections.abc import Sequence

from ..call.prepared import PreparedCall

def attribute_of(
    prepared: PreparedCall,
    digest: int,
    bindings: Sequence[Sequence[int]],
    starts: Sequence[int],
    packed: bytes,
    mapped: Sequence[tuple[int, int]],
) -> bytes: ...
def workspace_words(prepared: PreparedCall) -> int: ...
def handlers() -> dict[str, object]: ...
