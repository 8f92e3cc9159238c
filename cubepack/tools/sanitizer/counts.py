"""Adding up what warps asked of memory, by the user's line."""

from collections import Counter, defaultdict
from typing import Any

from .results import Location, ProfileLine

_COUNTS = ("requests", "sectors", "fewest_sectors", "conflict_ways")


class Totals:
    def __init__(self) -> None:
        self._sums: defaultdict[tuple[Location, bool, bool], Counter[str]] = defaultdict(Counter)

    def add(self, location: Location, traffic: dict[str, Any]) -> None:
        self._sums[location, traffic["store"], traffic["shared"]].update({name: traffic[name] for name in _COUNTS})

    def lines(self) -> tuple[ProfileLine, ...]:
        lines = []
        for (location, store, shared), sums in sorted(self._sums.items()):
            requests = sums["requests"]
            sectors, fewest, ways = (sums[name] / requests for name in _COUNTS[1:])
            means = (None, None, ways) if shared else (sectors, fewest, None)
            space, access = "shared" if shared else "global", "store" if store else "load"
            lines.append(ProfileLine(*location, space, access, requests, *means))  # type: ignore[arg-type]
        return tuple(lines)
