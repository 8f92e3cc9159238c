from typing import final

from .executable import Replay

@final
class Graph(Replay): ...
