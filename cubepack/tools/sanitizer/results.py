"""What the sanitizer and the profile give back."""

import os
from typing import Literal, NamedTuple

from ...errors import LaunchError

Kind = Literal["race", "out-of-bounds", "misaligned", "uninitialized", "barrier", "arithmetic"]
Route = Literal["source", "ptx"]


class Location(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"


class Finding(NamedTuple):
    """One mistake that the sanitizer found, with the lines to blame and the route that the kernel ran by.

    `Finding.kind` says what sort it is, as in `sanitize(ignore=lambda finding: finding.kind == "arithmetic")`.
    """

    kind: Kind
    message: str
    locations: tuple[Location, ...]
    route: Route = "source"


class SanitizerError(LaunchError):
    """A launch under `sanitize()` went wrong. `findings` has an entry for each kind and pair of lines.

    except SanitizerError as error:
        for finding in error.findings:
            print(finding.kind, finding.locations, finding.message)
    """

    __module__ = "cubepack"  # pickles name it by this, wherever it is defined

    findings: tuple[Finding, ...] = ()


class ProfileLine(NamedTuple):
    """The last three are means for one warp's request, and None in the other space."""

    file: str
    line: int
    space: Literal["global", "shared"]
    access: Literal["load", "store"]
    requests: int
    sectors: float | None
    fewest_sectors: float | None
    conflict_ways: float | None


class Profile(NamedTuple):
    """How each line of a kernel uses memory, counted by NVIDIA's rules and not timed. It prints as a table.

    worst = max(transpose.profile(x, out).lines, key=lambda line: line.sectors or 0)
    """

    name: str
    lines: tuple[ProfileLine, ...]

    def __repr__(self) -> str:
        rows = [("line", "space", "access", "requests", "sectors", "fewest", "conflict ways")]
        for each in self.lines:
            means = ("" if mean is None else f"{mean:.3g}" for mean in each[-3:])
            place = str(Location(each.file, each.line))
            rows.append((place, each.space, each.access, str(each.requests), *means))  # type: ignore[arg-type]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        aligned = [str.ljust] * 3 + [str.rjust] * 4
        table = (
            "  ".join(a(cell, w) for a, cell, w in zip(aligned, row, widths, strict=True)).rstrip() for row in rows
        )
        return "\n".join([f"{self.name}(): means for one warp's request; these are counts, not timings", *table])
