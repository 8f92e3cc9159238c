"""Users' text inside generated C++: its identifiers, its quoting and where it came from."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

KEYWORDS = frozenset(
    """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t
    class compl concept const consteval constexpr constinit const_cast continue co_await co_return co_yield
    decltype default defined delete do double dynamic_cast else enum explicit export extern false float for
    friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private
    protected public register reinterpret_cast requires return short signed sizeof static static_assert
    static_cast struct switch template this thread_local throw true try typedef typeid typename typeof union
    unsigned using virtual void volatile wchar_t while xor xor_eq""".split()  # noqa: SIM905
)

COMMENT = r"//[^\n]*|/\*.*?\*/"
_RAW_STRING = r'\b(?:u8|[uUL])?R"(?P<delimiter>[^\s()\\]{0,16})\(.*?\)(?P=delimiter)"'
LITERAL = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\.?\d[\w.']*"""
TOKEN = rf"(?s){COMMENT}|{_RAW_STRING}|{LITERAL}|(?P<word>\w+|::|\S)"


class Origin(NamedTuple):
    """The place that compiler errors should point to."""

    file: str
    line: int


def tokens(code: str) -> list[str]:
    """Identifiers and punctuation, without comments and literals."""
    return [word for _, word in re.findall(TOKEN, code) if word]


def portable(code: str) -> str:
    """Spells non-ASCII identifiers with universal character names, the only way NVRTC reads them."""

    def spelled(match: re.Match[str]) -> str:
        if not match["word"] or not match[0].isidentifier():
            return match[0]
        return "".join(letter if letter.isascii() else f"\\U{ord(letter):08x}" for letter in match[0])

    return code if code.isascii() else re.sub(TOKEN, spelled, code)


def line_directive(origin: Origin) -> str:
    name = "".join(letter if letter.isprintable() else "?" for letter in origin.file)
    return f'#line {origin.line} "' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'


def check_identifier(name: object, what: str) -> str:
    """Refuses a name that cannot be declared in the body."""
    if not isinstance(name, str) or not name.isidentifier():
        raise ValueError(f"{what} {name!r} is not an identifier")
    if name in KEYWORDS:
        raise ValueError(f"{what} {name!r} is a C++ keyword")
    if name.startswith("__") or name.lower().startswith("cubepack"):
        raise ValueError(f"{what} {name!r} is reserved: it starts with two underscores or with 'cubepack'")
    return name


def compiler_options(options: Iterable[str]) -> tuple[str, ...]:
    listed = tuple(options)
    if isinstance(options, str) or not all(isinstance(option, str) for option in listed):
        raise TypeError(f"options must be a sequence of strings, one for each flag, not {options!r}")
    return listed


def option_values(options: Iterable[str], spellings: str) -> list[str]:
    """What follows each flag that the pattern `spellings` matches, in the same option or as the next."""
    return re.findall(rf"(?m)^(?:{spellings})[= \n]?(.+)", "\n".join(option.strip() for option in options))


def option_folders(options: Iterable[str]) -> list[str]:
    return option_values(options, "--?include-path|-I|-isystem|-iquote|-idirafter")


def option_directives(options: Iterable[str]) -> str:
    """The forced includes and the macros among the options, as source."""
    forced = [f'#include "{name}"' for name in option_values(options, "--?pre-include|-imacros|-include(?!-)")]
    macros = [f"#define {macro.replace('=', ' ', 1)}" for macro in option_values(options, "--?define-macro|-D")]
    return "\n".join([*forced, *macros, ""])


def split_capital_macros(options: Iterable[str]) -> tuple[str, tuple[str, ...]]:
    """An option such as -DT=float breaks NVRTC's own headers, so it becomes a line to put after them."""
    lines, others = "", []
    for option in options:
        if macro := re.fullmatch(r"\s*(?:-D\s*|--define-macro[= ])([A-Z])(?:=(.*))?", option):
            lines += f"\n#define {macro[1]} {1 if macro[2] is None else macro[2]}"
        else:
            others.append(option)
    return lines, tuple(others)


def include_folders(folders: Iterable[str | os.PathLike[str]]) -> tuple[str, ...]:
    """Absolute, so that a later change of directory does not matter."""
    if isinstance(folders, str | os.PathLike):
        raise TypeError(f"include_dirs must be a sequence of folders, not the single {folders!r}")
    return tuple(map(os.path.abspath, folders))


# What CUDA declares with C linkage, which no `extern "C"` kernel can share a name with.
_TAKEN = (
    r"(a?(cos|sin|tan)h?|atan2|(sin|cos|sincos)(pi)?|r?(cbrt|sqrt|hypot)|r?norm([34]d)?|normcdf(inv)?|ceil|floor"
    r"|copysign|cyl_bessel_i[01]|erfc?(inv)?|erfcx|exp(2|10|m1)?|log(2|10|1p|b)?|ilogb|f(abs|dim|divide|ma|max|min"
    r"|mod|rexp)|[jy][01n]|ldexp|[lt]gamma|l{0,2}(rint|round)|modf|nan|nearbyint|nextafter|pow|remainder|remquo"
    r"|scalbl?n|trunc|saturate)f?|u?(ll)?(min|max)|l{0,2}abs|clock(64)?|v?printf|malloc|alloca|free|mem(cpy|set)"
    r"|main|(block|grid)Dim|(block|thread)Idx|warpSize|WARP_SZ|cuda[A-Z]\w*|_\w*|(?i:cubepack)\w*"
)


def symbol_for(name: str) -> str:
    """The name itself where a kernel can have it, so that profilers show it."""
    symbol = re.sub(r"\W", lambda match: f"_u{ord(match[0]):x}", name, flags=re.ASCII)
    if symbol in KEYWORDS or not symbol.isidentifier() or re.fullmatch(_TAKEN, symbol):
        return f"kernel_{symbol}"
    return symbol
