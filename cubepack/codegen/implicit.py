"""Names that need no include, such as `uint32_t`, `FLT_MAX`, `CUBE_DIM`, `block_sum` and `half`.

Each is declared only for a source that uses it and does not define it, so other sources lose neither time nor a name.
"""

import functools
import re
from collections.abc import Collection, Iterator, Sequence

from .guesses import COMMA_QUESTION, guess
from .headers import INCLUDE_DIR, with_headers_inlined
from .text import tokens
from .user_code import UserCode

COLLECTIVES = [
    f"{scope}_{what}"
    for scope in ("warp", "block")
    for what in ("sum", "max", "min", "reduce", "inclusive_sum", "exclusive_sum")
]

# Headers of one definition a line, from which single lines are taken.
_STANDARD_TABLES = ("std/integer_types.h", "std/integer_limits.h", "std/float_limits.h", "std/math_macros.h")
_GENERATED_TABLES = (*_STANDARD_TABLES, "launch_sizes.h")

# What NVRTC has built in, and few kernels need.
_CPU_HEADERS = {
    "special_math": r"(erfcx|cyl_bessel_i[01]|r?norm|rnorm4d|scalbln)f?|fdivide",
    "directed_rounding": r"__([fd](add|sub|mul|div|rcp|sqrt)|fmaf?|u?(int|ll)2(float|double))_r[duz]|__fmaf_ieee_r.",
    "packed_integers": r"__v[a-z]+[24]|__vi\w+_[su](32|16x2)(_relu)?|__dp2a_(lo|hi)|__fns|__nv_bswap\d\d",
    "machine": r"clock(64)?|__nanosleep|__isShared",
}
# What NVRTC finds ambiguous for integers, or for a float with a double.
_PROMOTED = {
    "CUBEPACK_PROMOTE_ONE": """sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh sqrt rsqrt cbrt exp exp2
    expm1 log log2 log10 log1p erf erfc lgamma tgamma fabs floor ceil round trunc rint""",
    "CUBEPACK_PROMOTE_TWO": "pow atan2 hypot fmod",
}
# What nvcc declares and NVRTC does not.
_DEPENDENT_LAUNCH = {
    "cudaGridDependencySynchronize": "await_previous_launch",
    "cudaTriggerProgrammaticLaunchCompletion": "let_next_launch_start",
}
_NARROW_HEADERS = r".*(cuda_(fp16|bf16|fp8)\.h|mma\.h|float16\.cuh)"

# What a generated source includes only if it is named: the names, and the headers.
_FEATURES = {
    "f16": (r"f16|half2?|__half\w*|__\w+2half\w*|__ushort_as_half", ("cuda_fp16.h", "cubepack/narrow.h")),
    "bf16": (
        r"bf16|(__)?nv_bfloat16\w*|__\w+2bfloat16\w*|__ushort_as_bfloat16",
        ("cuda_bf16.h", "cubepack/narrow.h"),
    ),
    "e4m3": (r"e4m3|__nv_fp8_e4m3", ("cuda_fp8.h", "cubepack/narrow.h", "cubepack/float8.h")),
    "e5m2": (r"e5m2|__nv_fp8_e5m2", ("cuda_fp8.h", "cubepack/narrow.h", "cubepack/float8.h")),
    "e8m0": (r"e8m0", ("cubepack/e8m0.h",)),
    "c64": (r"c64|Complex", ("cubepack/complex.h",)),
    "c128": (r"c128", ("cubepack/complex.h",)),
    "wmma": (r"wmma|nvcuda", ("mma.h", "cubepack/narrow.h")),
}


def features_in(code: UserCode, parameter_names: Collection[str]) -> set[str]:
    """The element types that it seems to use and no parameter shows, and "wmma". A header mostly includes its own."""
    return {
        feature
        for feature, (pattern, _) in _FEATURES.items()
        for name in code.matching(pattern) & code.own_names
        if name not in parameter_names and (feature == "wmma" or not code.seems_to_define(name))
    }


def implicit_declarations(
    code: str, options: Sequence[str] = (), include_dirs: Sequence[str] = (), *, included: Collection[str] | None = None
) -> str:
    """Lines to put between the built-ins and the user's code, on either back end.

    A generated source says which features it has `included` already. A raw one gets only what is standard.
    """
    user = UserCode(code, "", options, include_dirs)
    lines = [*_values(user, _STANDARD_TABLES if included is None else _GENERATED_TABLES), *_functions(user)]
    if any(name.startswith(("cub/block/block_scan", "cub/cub")) for name in user.libraries):
        lines.append("#include <type_traits>")  # CUDA 12's raking scan uses it, and does not include it under NVRTC
    if included is not None:
        for feature, (pattern, headers) in _FEATURES.items():
            if feature not in included and (user.matching(pattern) or user.hides_names):
                lines.append(guess(pattern, False, "\n".join(f"#include <{header}>" for header in headers)))
        lines += [COMMA_QUESTION] * user.may_have_comma_in_subscript
    return "".join(f"\n{line}" for line in lines)


def _values(user: UserCode, headers: tuple[str, ...]) -> Iterator[str]:
    for name, lines in _definitions(headers).items():
        if name in user.names or user.hides_names:
            yield guess(name, name in user.names and not user.seems_to_define(name), lines)
    if "Philox" in user.names or user.hides_names:
        yield _header("Philox", "Philox" in user.names and not user.seems_to_define("Philox"), "philox.h")


def _functions(user: UserCode) -> Iterator[str]:
    def wants(name: str) -> bool:
        return user.calls(name) and not user.seems_to_define(name)

    for header, pattern in _CPU_HEADERS.items():
        if (names := user.matching(pattern)) or user.hides_names:
            lines = f'#ifdef CUBEPACK_CPU\n#include "cubepack/cpu/{header}.h"\n#endif'
            yield guess(pattern, any(map(wants, names)), lines)
    if wants("printf") and any(re.fullmatch(_NARROW_HEADERS, name) for name in user.libraries):
        yield _header("printf", True, "print.h")
    promoted = {
        name: (wants(name), f"#ifndef CUBEPACK_CPU\n{macro}({name})\n#endif")
        for macro, names in _PROMOTED.items()
        for name in names.split()
        if user.calls(name) or user.hides_names
    }
    yield from _sharing_header("std/promotions.h", promoted)
    # Ours would join the user's own overloads with no error, and might be chosen, so it takes more to declare one.
    collectives = {
        name: (name in user.names and user.only_calls(name), f"using cubepack::collectives::{name};")
        for name in COLLECTIVES
        if name in user.names or user.hides_names
    }
    yield from _sharing_header("collectives.h", collectives)
    dependent = {
        name: (wants(name), f"__device__ __forceinline__ void {name}() {{ ::cubepack::{ours}(); }}")
        for name, ours in _DEPENDENT_LAUNCH.items()
        if name in user.names or user.hides_names
    }
    yield from _sharing_header("dependent_launch.h", dependent)


def _header(name: str, wanted: bool, header: str) -> str:
    """What is wanted is pasted in, so that the source needs no include path."""
    return guess(
        name,
        wanted,
        with_headers_inlined(f'#include "cubepack/{header}"') if wanted else f"#include <cubepack/{header}>",
    )


def _sharing_header(header: str, declarations: dict[str, tuple[bool, str]]) -> Iterator[str]:
    """By name: whether it is wanted, and the lines that declare it with the header's help."""
    is_pasted = any(wanted for wanted, _ in declarations.values())
    if is_pasted:
        yield with_headers_inlined(f'#include "cubepack/{header}"')
    for name, (wanted, lines) in declarations.items():
        yield guess(name, wanted, lines if is_pasted else f"#include <cubepack/{header}>\n{lines}")


@functools.cache
def _definitions(headers: tuple[str, ...]) -> dict[str, str]:
    """For each name, its line and those that it needs."""
    text = "".join((INCLUDE_DIR / "cubepack" / header).read_text() for header in headers)
    table = {at[1] or at[2]: at[0] for at in re.finditer(r"(?m)^(?:#define (\w+).*|typedef .* (\w+);)", text)}

    def lines_of(name: str) -> str:
        needed = (lines_of(word) for word in tokens(table[name]) if word in table and word != name)
        return "\n".join([*needed, f"#ifndef {name}\n{table[name]}\n#endif"])

    return {name: lines_of(name) for name in table}
