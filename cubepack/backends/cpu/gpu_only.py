"""Reading from the host compiler's errors that a source uses what only NVIDIA's compiler has."""

import re

_QUOTE = "['\u2018\u2019]"
_UNKNOWN = rf"{_QUOTE} (?:was not declared|has not been declared|does not name|is not a member|in namespace)"
_NAMES = (
    r"(?:tex|surf)(?:[123]D|Cubemap)\w*|cuda(?:Texture|Surface)Object_t|__cvta_\w+|__is(?:Global|Local|Constant)"
    r"|(?:Block|Warp|Device)(?:Load|Store|Exchange|RadixSort|MergeSort|Histogram|Discontinuity|Shuffle)"
    r"|coalesced_(?:threads|group)|(?:labeled|binary)_partition|this_cluster|__nv_fp8x[24]_\w+|__nv_cvt_\w+"
)
_HEADERS = (
    r"(?:cub|thrust|cuda|nv|cooperative_groups)/[\w/.]+|(?:curand|cuComplex|cuda_(?:awbarrier|fp[46])|texture_)[\w.]*"
)
_SIGNS = (
    (rf"error: {_QUOTE}?({_HEADERS})(?:: No such file|{_QUOTE} file not found)", "<{}>"),
    (rf"error: {_QUOTE}({_NAMES}){_UNKNOWN}", "{}"),
    (rf"error: (?:use of undeclared identifier|unknown type name|no \w+ named) '({_NAMES})'", "{}"),
    (r"Error: (?:no such instruction|unknown mnemonic|unknown pseudo-op|invalid char|bad register)", "inline PTX"),
    (
        rf"error: .*(?:constraint.* (?:in {_QUOTE}?asm|must specify)|invalid (?:instruction mn|register n))",
        "inline PTX",
    ),
)


def gpu_only_cause(diagnostics: str) -> str | None:
    """Such as "inline PTX at k.cu:3"."""
    for line in diagnostics.splitlines():
        for sign, what in _SIGNS:
            if match := re.search(sign, line):
                place = re.match(r".*?:\d+(?=:)", line)
                return what.format(*match.groups()) + (f" at {place[0]}" if place else "")
    return None
