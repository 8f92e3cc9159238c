"""What the compiler said, as a user needs it: the first errors at their own lines, and each warning once."""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..codegen.raw_source import OUR_FILE
from ..codegen.text import option_folders
from ..errors import CompileError, CompileWarning
from .base import Unit

Place = tuple[str, int]  # a file and a line

BARRIER_ADVICE = (
    "reaches a barrier or a warp operation, but the body runs once for each element, and so the threads of a warp "
    "may not all get there; give the kernel grid= and block= instead"
)

_ERRORS_SHOWN, _NOTES_SHOWN, _CANDIDATES_SHOWN, _OTHER_LINES_SHOWN, _WIDTH = 3, 2, 3, 4, 400

# g++ and clang++ write `file:line:column:`, and NVRTC `file(line):`.
_PLACE = r"(?P<file>\S.*?)(?::(?P<line>\d+)(?::\d+)?|\((?P<nvrtc_line>\d+)\)):"
_MESSAGE = rf"{_PLACE} (?:fatal |catastrophic )?(?P<kind>error|warning|note|remark)(?: #[\w-]+)?: +(?P<text>.*)"
_CALLER_BEFORE = rf"{_PLACE}   (?:recursively )?(?:required|in .constexpr. expansion)"
_INLINED = r"\s+inlined from .* at (?P<file>.*?):(?P<line>\d+)"
_CALLER_AFTER = r'" at line (?P<line>\d+)(?: of (?P<file>.*))?$'
_CALLER_NOTE = r"in expansion of macro|.*requested here"
_NEW_SCOPE = r"(\S.*: )?(In (?!file incl).*[:,]|At global scope:)$"
_CHATTER = (
    r"\s|$|Note #|Remark:|In file included|cc1plus: \w+ warnings|[Cc]ompilation terminated|Error limit"
    r"|\d+ .*(error|warning)s? (detected|generated)"
)
_CANDIDATE = r'candidate: .(?!template)(.*\)).$|function "(.*)" does not match'
_TENSOR = r"cubepack::Tensor<([^,]+), \d+[^<>]*>"
_GENERATED = ("<generated for ", OUR_FILE, "cubepack/", str(Path(__file__).parent.parent) + os.sep)

_warned: set[tuple[Place, str, str]] = set()


class _Message:
    def __init__(self, kind: str, text: str, place: Place, callers: Sequence[Place]) -> None:
        self.kind, self.text, self.place = kind, text, place
        self.callers = list(callers)  # that led here through templates and macros, the nearest first
        self.notes: list[_Message] = []
        self.candidates: list[str] = []


class _UserLines:
    """Tells the user's lines of a unit from ours and the libraries'."""

    def __init__(self, unit: Unit, own_dirs: Sequence[Path]) -> None:
        self._lines: dict[Place, str] = {}
        pieces = re.split(r'(?m)^#line (\d+) "(.*)"\n', unit.source)
        for first, name, text in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
            file = re.sub(r"\\(.)", r"\1", name)
            if not file.startswith(_GENERATED):
                for number, line in enumerate(text.split("\n"), int(first)):
                    if line.strip():  # blank lines of ours follow the user's
                        self._lines[file, number] = line.strip()
        self._files = {file for file, _ in self._lines}
        self._folders, self._own_dirs = [*unit.include_dirs, *option_folders(unit.options)], own_dirs

    def find(self, place: Place) -> tuple[Place, str] | None:
        """The place as it is called now, and its text."""
        file, line = place
        if file not in self._files and "/" in file:
            if self._is_header(Path(file)):
                return place, "".join(Path(file).read_text(errors="replace").split("\n")[line - 1 : line]).strip()
            # A cached log may come from a copy of the program in another folder.
            file = next((each for each in self._files if Path(each).name == Path(file).name), file)
        return ((file, line), self._lines[file, line]) if (file, line) in self._lines else None

    def _is_header(self, path: Path) -> bool:
        inside = [path.relative_to(folder) for folder in self._folders if path.is_relative_to(folder)]
        ours = str(path).startswith(_GENERATED) or any(map(path.is_relative_to, self._own_dirs))
        return not ours and any("site-packages" not in each.parts for each in inside) and os.access(path, os.R_OK)


def short_error(unit: Unit, target: str, log: str, own_dirs: Sequence[Path]) -> CompileError:
    error = CompileError(f"{unit.name}() does not compile for {target}:\n{_summary(log, _UserLines(unit, own_dirs))}")
    error.log, error.name, error.source, error.options = log, unit.name, unit.source, unit.options
    return error


def warn_once(unit: Unit, log: str, own_dirs: Sequence[Path]) -> None:
    if "warning" not in log or {"-w", "--disable-warnings"} & set(unit.options):
        return
    users = _UserLines(unit, own_dirs)
    for message in _parsed(log)[0]:
        if message.kind == "warning" and (found := users.find(message.place)):
            (file, line), code = found
            text = _plain(message.text)
            if (key := ((file, line), code, text)) not in _warned:
                quoted = "" if os.path.isabs(file) else f"\n    {code}"  # Python quotes a real file itself
                warnings.warn_explicit(f"{unit.name}(): {text}{quoted}", CompileWarning, file, line)
                _warned.add(key)  # only now, so that a warning that is an error stays one


def _summary(log: str, users: _UserLines) -> str:
    messages, others = _parsed(log)
    errors: dict[Place, list[str]] = {}  # the first at each line, since the rest mostly follow from it
    for message in messages:
        if message.kind == "error":
            found = next(filter(None, map(users.find, [message.place, *message.callers])), (message.place, ""))
            errors.setdefault(found[0], list(_described(message, *found, users)))
    if not errors:
        return log  # from the linker, the assembler or a check of ours
    lines = [line for described in list(errors.values())[:_ERRORS_SHOWN] for line in described]
    lines += others[-_OTHER_LINES_SHOWN:]
    if len(errors) > _ERRORS_SHOWN:
        lines.append(f"There are {len(errors)} lines with errors; this exception's `log` has them all.")
    return "\n".join(lines)


def _described(error: _Message, place: Place, code: str, users: _UserLines) -> Iterator[str]:
    waits = "NoBarrierInOverOrElementwise" in error.text
    yield f"{place[0]}:{place[1]}: error: {f'this line {BARRIER_ADVICE}' if waits else _plain(error.text)}"
    if code:
        yield f"    {code[:_WIDTH]}"
    if waits:
        return
    if re.search(rf"(?:no match|no instance|no operator|conver).*{_TENSOR}(?!::)", error.text):
        yield "  A Tensor is a whole array. For one element, give it an index for each axis, as in x(i, j)."
    elif error.candidates:
        more = ", ..." if len(error.candidates) > _CANDIDATES_SHOWN else ""
        yield f"  The candidates are {_plain(', '.join(error.candidates[:_CANDIDATES_SHOWN]))}{more}"
    related = [(found[0], note.text) for note in error.notes if (found := users.find(note.place))]
    related += [(found[0], "used from here") for found in map(users.find, error.callers) if found]
    texts = {where: text for where, text in reversed(related) if where != place}
    for file, line in list(reversed(texts))[:_NOTES_SHOWN]:
        yield f"  {file}:{line}: {_plain(texts[file, line])}"


def _plain(text: str) -> str:
    """Without the compiler's flags and the insides of our templates."""
    text = re.sub(r" \[(with .*|-[Wf][^\]]*)\]", "", text)
    text = re.sub(rf"\.{_TENSOR}::operator(\(\)|\[\])(<[^<>]*>)?", "", text)
    text = re.sub(_TENSOR, r"Tensor<\1>", text)
    return text if len(text) <= _WIDTH else f"{text[:_WIDTH]}..."


def _parsed(log: str) -> tuple[list[_Message], list[str]]:
    """The errors and warnings, and the lines that are not the compiler's usual ones."""
    messages: list[_Message] = []
    others: list[str] = []
    callers: list[Place] = []  # g++ lists them once, ahead of all the messages in their scope
    previous = ""
    for line in log.splitlines():
        last = messages[-1] if messages else None
        if last and (candidate := re.search(_CANDIDATE, line)):
            last.candidates.append(candidate[1] or candidate[2])
        if match := re.match(_MESSAGE, line):
            message = _Message(match["kind"], match["text"], _place(match), callers)
            if message.kind in ("error", "warning") and not previous.endswith("substitution failed:"):
                messages.append(message)
            elif last and re.match(_CALLER_NOTE, message.text):
                if not last.notes or "requested" in message.text:  # else it is about a candidate
                    last.callers.append(message.place)
            elif last:
                last.notes.append(message)
            previous = message.text
        elif match := re.match(_CALLER_BEFORE, line) or re.match(_INLINED, line):
            callers.append(_place(match))
        elif last and (match := re.search(_CALLER_AFTER, line)):
            last.callers.append((match["file"] or last.place[0], int(match["line"])))
        elif last and not last.notes and re.match(r" {12}(argument|operand|object) types? ", line):
            last.text += f"; {line.strip()}"
        elif re.match(_NEW_SCOPE, line):
            callers = []
        elif not re.match(_CHATTER, line):
            others.append(line)
    return messages, others


def _place(match: re.Match[str]) -> Place:
    return match["file"], int(match["line"] or match["nvrtc_line"])
