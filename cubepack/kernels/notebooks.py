"""IPython has an `In` and an `Out` of its own, which stand in silently for ours until they are imported."""

import re
import sys
from collections.abc import Mapping
from typing import Any

ADVICE = "In and Out are IPython's own here, its history of cells; run `from cubepack import In, Out` first"


def has_ipythons_names(names: Mapping[str, Any]) -> bool:
    return isinstance(names.get("In"), list) or isinstance(names.get("Out"), dict)


def advise_after_cells() -> None:
    """Such an annotation fails before any code of ours runs, so the advice can only follow the traceback."""
    if not (shell := getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()):
        return

    def advise(result: Any) -> None:
        failed = isinstance(result and result.error_in_exec, TypeError | LookupError)
        if failed and ADVICE not in str(result.error_in_exec):
            used = re.findall(r":\s*(?:Annotated\[)?(In|Out)\[[^\d-]", result.info.raw_cell)
            if has_ipythons_names({name: shell.user_ns.get(name) for name in used}):
                print(f"cubepack: {ADVICE}", file=sys.stderr)

    shell.events.register("post_run_cell", advise)
