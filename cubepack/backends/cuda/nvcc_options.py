"""nvcc's arguments for a source. nvcc itself hands them to a shell, so only plain words may be among them."""

import os
import re
import sysconfig
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from ...codegen.headers import INCLUDE_DIR
from ...codegen.raw_source import RawSource
from ...errors import BackendError
from ...interop.cupy_package import cupy_headers
from ..raw_units import includes_torch, users_code

_PLAIN = r"[\w.+/:=@-]*"
_WITH_VALUE = (
    r"(?s)(-[DUI]|--?(?:define-macro|undefine-macro|include-path|isystem|pre-include|include|gencode|generate-code"
    r"|arch|gpu-architecture|code|gpu-code)(?=[= ]|$))[= ]?(.*)"
)
# We choose what is made, and for which architecture.
_OURS_TO_CHOOSE = r"--?(cubin|ptx|G|device-debug|lineinfo|generate-line-info|default-device)"
# As torch's own build of an extension gives them. The last stands in for a file that a CPU build of torch lacks.
_FOR_TORCH = (
    *(f"-D__CUDA_NO_{each}__" for each in ("HALF_OPERATORS", "HALF_CONVERSIONS", "BFLOAT16_CONVERSIONS")),
    "-D__CUDA_NO_HALF2_OPERATORS__",
    "--expt-relaxed-constexpr",
    "-DTORCH_EXTENSION_NAME=extension",
    "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE",
)


def torch_identity() -> str | None:
    return metadata.version("torch") if find_spec("torch") else None


class NvccOptions:
    """Macros that are not plain become `directives`, and such paths become links in `folder`, where nvcc runs."""

    def __init__(self, source: RawSource, folder: Path) -> None:
        self._folder, self._links = folder, dict[str, str]()
        self.directives, self.arguments = "", list[str]()
        for_torch = includes_torch(users_code(source))
        remaining = iter([*_FOR_TORCH * for_torch, *map(str.strip, source.plain_options)])
        for option in remaining:
            if match := re.fullmatch(_WITH_VALUE, option):
                self._add(match[1].lstrip("-"), match[2].strip() or next(remaining, ""))
            elif not re.fullmatch(_OURS_TO_CHOOSE, option):
                for word in option.split():
                    if not re.fullmatch(_PLAIN, word.replace(",", "")):
                        raise ValueError(
                            f"the option {option!r} cannot be given to nvcc, which would run it in a shell"
                        )
                    self.arguments.append(re.sub(r"c\+\+(03|11|14)$", "c++17", word))
        if not any(re.match(r"--?std\b", argument) for argument in self.arguments):
            self.arguments.append("-std=c++20" if for_torch else "-std=c++17")
        self._add("I", str(INCLUDE_DIR))
        for library in _torch_folders() if for_torch else cupy_headers():
            self._add("isystem", str(library))

    def _add(self, flag: str, value: str) -> None:
        if flag in ("D", "define-macro") and not re.fullmatch(_PLAIN, value):
            self.directives += f"#define {value.replace('=', ' ', 1).splitlines()[0]}\n"
        elif flag in ("D", "define-macro", "U", "undefine-macro"):
            self.arguments += [f"-{flag[0].upper()}{value}"] * bool(re.fullmatch(_PLAIN, value))
        elif flag in ("I", "include-path", "isystem"):
            self.arguments += ["-isystem" if flag == "isystem" else "-I", self._plain_path(value)]
        elif flag in ("include", "pre-include"):
            self.directives += f'#include "{os.path.abspath(value) if os.path.isfile(value) else value}"\n'

    def _plain_path(self, given: str) -> str:
        if re.fullmatch(_PLAIN, path := os.path.abspath(given)):
            return path
        self._links[link := f"cubepack_folder_{len(self._links)}_"] = path
        (self._folder / link).symlink_to(path)
        return link

    def restored(self, text: str) -> str:
        """With the user's own paths."""
        text = text.replace(f"{self._folder}{os.sep}", "")
        return re.sub(r"cubepack_folder_\d+_", lambda link: self._links.get(link[0], link[0]), text)


def _torch_folders() -> list[Path]:
    if not ((spec := find_spec("torch")) and spec.origin):
        raise BackendError("the source includes torch's headers, but torch is not installed; a CPU build will do")
    torch = Path(spec.origin).parent
    python, libraries = Path(sysconfig.get_path("include")), INCLUDE_DIR / "host_libraries"
    return [torch / "include", torch / "include" / "torch" / "csrc" / "api" / "include", python, libraries]
