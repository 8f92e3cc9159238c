from typing import final

from .walks import Walk

@final
class ElementWalk(Walk):
    def __init__(self, indexed: bool = True) -> None: ...
