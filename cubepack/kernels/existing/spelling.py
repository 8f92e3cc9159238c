"""A Global's template arguments, with its type variables and constants as the user's source knows them."""

import re
from collections.abc import Mapping
from enum import Enum

from ...backends.raw_units import includes_torch
from ...codegen.raw_parameters import BUILT_IN_NUMBERS
from ...elements import accumulator
from ..params.constant import constant_number

_CUDA = {"f16": "__half", "bf16": "__nv_bfloat16", "e4m3": "__nv_fp8_e4m3", "e5m2": "__nv_fp8_e5m2"}
_TORCH = {"f16": "c10::Half", "bf16": "c10::BFloat16", "e4m3": "c10::Float8_e4m3fn", "e5m2": "c10::Float8_e5m2"}


def spelled(arguments: str, types: Mapping[str, str], constants: Mapping[str, Enum | float], code: str) -> str:
    """`code` is the source with its headers, which shows whose narrow and complex types it has."""
    has_torch = includes_torch(code)
    owners = [owner for owner in ("thrust::", "cuda::std::") if f"{owner.replace('::', '/')}complex" in code]
    owner = "c10::" if has_torch else next(iter(owners), "")
    known = {**BUILT_IN_NUMBERS, **(_TORCH if has_torch else _CUDA), "c64": f"{owner}complex<float>"}
    known["c128"] = f"{owner}complex<double>"

    def replacement(match: re.Match[str]) -> str:
        if (variable := match[1] or match[2]) in types:
            ty = accumulator(types[variable]) if match[1] else types[variable]
            return known.get(ty, ty)
        if match[0] not in constants:
            return match[0]
        number = constant_number(constants[match[0]])
        return str(number).lower() if number >= 0 else f"({number})"

    return re.sub(r"(?<![\w:.])(?:Acc ?< ?(\w+) ?>|([A-Za-z_][\w.]*))(?!\w|::)", replacement, arguments)
