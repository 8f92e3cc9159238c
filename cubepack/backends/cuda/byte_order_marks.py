"""NVRTC refuses a header that starts with a byte order mark, as Windows editors write. It gets copies that do not."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...codegen.text import Origin, line_directive, option_folders
from ..cache.includes import Headers


@contextlib.contextmanager
def without_byte_order_marks(
    source: str, options: Sequence[str], toolkit_folders: Sequence[Path | str]
) -> Iterator[tuple[list[str], dict[str, str]]]:
    """The options to use, and the texts of headers to hand over by name. The copies keep their neighbours."""
    skipped = set(map(str, toolkit_folders))
    headers = Headers(source, options, (), skip=skipped.__contains__)
    with tempfile.TemporaryDirectory(prefix="cubepack-") as root:
        for path, text in headers.texts.items():
            (copy := Path(root + path)).parent.mkdir(parents=True, exist_ok=True)
            code = f"{line_directive(Origin(path, 1))}\n{text.removeprefix(chr(0xFEFF))}"
            copy.write_bytes(os.fsencode(code))
        folders = [folder for folder in option_folders(options) if folder not in skipped]
        by_name = {name: f'#include "{root}{path}"' for name, path in headers.outside_folders.items()}
        yield [*(f"-I{root}{os.path.realpath(folder)}" for folder in folders), *options], by_name
