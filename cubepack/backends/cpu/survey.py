"""What each kernel of an object file needs, found by following its references from section to section."""

import re
from typing import NamedTuple

from .elf import Symbol, read_symbols, references

ENTRY_PREFIX = "cubepack_entry"
_ENTRY = re.compile(rf"{ENTRY_PREFIX}(_\d+)?")  # and not a part that the compiler has split off, such as `.cold`
# Names shared with the headers in include/cubepack/cpu.
_STATE_PREFIX = "cubepack_state_"
_FIBER_MARKER = "cubepack_uses_fibers"
_NOT_THE_USERS = ("cubepack_", "completed.", "__dso_handle", "_ZN8cubepack", "_ZZN8cubepack", "_ZStL", ".L")
# qualifiers.h gives a kernel's launch bound as the priority of a destructor, which ends up in a section's name.
_BOUND_SECTION = re.compile(r"(?:\.rela)?\.(?:fini_array|dtors)\.(\d+)")
_BOUND_BASE = 1000
# These list the functions that run when a library is loaded, and when the process ends.
_INITIALIZERS = re.compile(r"(?:\.rela)?\.(?:init_array|ctors)(?:\.\d+)?")
_FINALIZERS = re.compile(r"(?:\.rela)?\.(?:fini_array|dtors)(?:\.\d+)?")
_VOLATILE_HOOK = re.compile(r"__tsan_(unaligned_)?volatile_")
_MISSING_RETURN = "__ubsan_handle_missing_return"


class Entry(NamedTuple):
    synchronizes: bool
    static_shared_bytes: int
    uses_extern_shared: bool
    uses_variables: bool
    blank_variables: list[str]  # those that start as zeros
    launch_bound: int | None


class Survey:
    def __init__(self, image: bytes) -> None:
        self.symbols = read_symbols(image)
        self._names, self._references = references(image, self.symbols)
        self._by_section: dict[int, list[Symbol]] = {}
        for symbol in self.symbols:
            self._by_section.setdefault(symbol.section, []).append(symbol)
        roots = [symbol for symbol in self.symbols if symbol.defined and _ENTRY.fullmatch(symbol.name)]
        self._reached = {root.name: self._reached_from(root.section) for root in roots}
        self._in_use = set[Symbol]().union(*self._reached.values())

    def entries(self) -> dict[str, Entry]:
        """By symbol."""
        bounds = self._bounds()
        return {
            name: Entry(
                synchronizes=any(symbol.name == _FIBER_MARKER for symbol in reached),
                static_shared_bytes=sum(symbol.size for symbol in reached if is_static_shared(symbol)),
                uses_extern_shared=any(map(is_extern_shared, reached)),
                uses_variables=any(map(is_users_variable, reached)),
                blank_variables=sorted(
                    each.name for each in reached if is_users_variable(each) and ".bss" in self._names[each.section]
                ),
                launch_bound=min((bounds[each.section] for each in reached if each.section in bounds), default=None),
            )
            for name, reached in self._reached.items()
        }

    def unexported(self) -> list[str]:
        """The kernels that raw_module.h marked and that no entry runs."""
        return [each.name for each in self.symbols if each.protected and each.defined and each not in self._in_use]

    def using_volatile(self) -> set[str]:
        """The entries that reach a volatile access, in a build that is instrumented to show them."""
        return {name for name, reached in self._reached.items() if any(_VOLATILE_HOOK.match(s.name) for s in reached)}

    def may_not_return(self) -> bool:
        """Whether a kernel can reach the end of a function that should have returned a value."""
        return any(symbol.name.startswith(_MISSING_RETURN) for symbol in self._in_use)

    def initializes_variables(self) -> bool:
        """Whether what runs at loading reaches a variable of a kernel's."""
        lists = (section for section, name in enumerate(self._names) if _INITIALIZERS.fullmatch(name))
        return any(each.is_variable for section in lists for each in self._reached_from(section) & self._in_use)

    def host_code(self) -> re.Pattern[str]:
        """The sections through which host code would run, and that no kernel needs."""
        unwanted = [_FINALIZERS] if self.initializes_variables() else [_FINALIZERS, _INITIALIZERS]
        return re.compile("|".join(each.pattern for each in unwanted))

    def _reached_from(self, start: int) -> set[Symbol]:
        reached, seen, pending = set[Symbol](), {0, start}, [start]
        while pending:
            section = pending.pop()
            reached.update(self._by_section.get(section, ()), targets := self._references.get(section, ()))
            pending += (more := {symbol.section for symbol in targets} - seen)
            seen |= more
        return reached

    def _bounds(self) -> dict[int, int]:
        """By the section of the kernel."""
        bounds = {}
        for section, targets in self._references.items():
            if match := _BOUND_SECTION.fullmatch(self._names[section]):
                priority = int(match[1]) if "fini_array" in match[0] else 65535 - int(match[1])
                bounds.update({symbol.section: priority - _BOUND_BASE for symbol in targets})
        return bounds


def is_static_shared(symbol: Symbol) -> bool:
    guards = ("_ZGV", "__tls_guard")  # the compiler's flags for variables that have constructors
    return symbol.thread_local and symbol.defined and not symbol.name.startswith((_STATE_PREFIX, *guards))


def is_extern_shared(symbol: Symbol) -> bool:
    return symbol.thread_local and not symbol.defined and symbol.name != "_TLS_MODULE_BASE_"


def is_users_variable(symbol: Symbol) -> bool:
    return symbol.is_variable and not symbol.name.startswith(_NOT_THE_USERS)
