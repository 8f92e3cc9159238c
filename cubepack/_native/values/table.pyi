from typing_extensions import disjoint_base

@disjoint_base
class WordTable:
    def __len__(self) -> int: ...
