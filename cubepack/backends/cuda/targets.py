"""Which compiled code runs on which architecture."""

import re
from collections.abc import Iterable

TARGET = r"sm_(\d{2,3})([af]?)"
_TEGRA = (72, 87, 101)  # NVIDIA promises these no machine code but their own


def narrower_targets(arch: str) -> list[str]:
    """Those whose code runs on it too, the narrowest first: `a` is one architecture, and `f` a family."""
    number = int(arch.removeprefix("sm_"))
    if number < 100:
        return [f"{arch}a"] if number == 90 else []
    family = number if number == 101 else number // 10 * 10  # sm_101 is sm_110's former name
    return list(dict.fromkeys([f"{arch}a", f"{arch}f", f"sm_{family}f"]))


def best_machine_code(arch: str, targets: Iterable[str]) -> str | None:
    """A cubin also runs on the later members of its major version."""
    number, offered = int(arch.removeprefix("sm_")), set(targets)
    earlier = () if number in _TEGRA else range(number - 1, number // 10 * 10 - 1, -1)
    fitting = [*narrower_targets(arch), arch, *(f"sm_{each}" for each in earlier if each not in _TEGRA)]
    return next((target for target in fitting if target in offered), None)


def best_ptx(arch: str, targets: Iterable[str]) -> str | None:
    """The driver compiles the PTX of any earlier architecture, unless it was for that one or its family alone."""
    numbers = [int(match[1]) for target in targets if (match := re.fullmatch(TARGET, target)) and not match[2]]
    earlier = [number for number in numbers if number <= int(arch.removeprefix("sm_"))]
    return f"sm_{max(earlier)}" if earlier else None
