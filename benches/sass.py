"""Reading a cubin's machine code, with NVIDIA's disassembler."""

import importlib.util
import re
import shutil
import subprocess
import tempfile
from collections import deque
from pathlib import Path
from typing import NamedTuple


class Instruction(NamedTuple):
    conditional: bool
    opcode: str
    target: int | None  # of a branch, as a place in the listing

    def moves(self, kind: str) -> int:
        """The bytes that it loads from or stores to global memory, for a `kind` of "LDG" or "STG"."""
        if not self.opcode.startswith(kind):
            return 0
        bits = re.search(r"\.[US]?(8|16|64|128)\b", self.opcode)
        return int(bits[1]) // 8 if bits else 4


class Listing(NamedTuple):
    instructions: list[Instruction]
    registers: int

    def most_loaded_at_once(self) -> int:
        """The most bytes that 16-byte loads ask for in a run of instructions with no branch, barrier or store."""
        most = run = 0
        for each in self.instructions:
            ends_run = each.target is not None or each.opcode.startswith(("BAR", "ST", "EXIT"))
            run = 0 if ends_run else run + 16 * (each.moves("LDG") == 16)
            most = max(most, run)
        return most

    def shortest_path(self, loaded: int, stored: int) -> list[Instruction]:
        """What a thread issues from entry to exit if it moves these bytes, and at each branch goes the shorter way."""
        paths: deque[tuple[int, int, int, list[Instruction]]] = deque([(0, loaded, stored, [])])
        seen = set()
        while paths:
            at, loads, stores, path = paths.popleft()
            if (at, loads, stores) in seen or min(loads, stores) < 0:
                continue
            seen.add((at, loads, stores))
            here = self.instructions[at]
            loads, stores, path = loads - here.moves("LDG"), stores - here.moves("STG"), [*path, here]
            if here.opcode == "EXIT" and loads == stores == 0:
                return path
            if here.target is not None:
                paths.append((here.target, loads, stores, path))
            if here.conditional or (here.target is None and not here.opcode.startswith(("EXIT", "RET"))):
                paths.append((at + 1, loads, stores, path))
        raise ValueError(f"no path loads {loaded} bytes and stores {stored}")


def find_tool(name: str) -> str | None:
    """In NVIDIA's wheels, or else on the path."""
    wheels = importlib.util.find_spec("nvidia")
    folders = (wheels.submodule_search_locations or ()) if wheels else ()
    found = sorted(path for folder in folders for path in Path(folder).glob(f"*/bin/{name}"))
    return str(found[-1]) if found else shutil.which(name)


def has_tools() -> bool:
    return all(map(find_tool, ("nvdisasm", "cuobjdump")))


def listing_of(cubin: bytes, kernel: str) -> Listing:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(cubin)
        code, usage = (
            subprocess.run([str(find_tool(tool)), flag, file.name], check=True, capture_output=True, text=True).stdout
            for tool, flag in (("nvdisasm", "--print-code"), ("cuobjdump", "--dump-resource-usage"))
        )
    labels: dict[str, int] = {}
    statements: list[str] = []
    for line in code.split(f"\n.text.{kernel}:\n")[1].split("\n//---")[0].splitlines():
        if statement := re.match(r"\s*/\*[0-9a-f]+\*/\s*(.*?)\s*;", line):
            statements.append(statement[1])
        elif line.endswith(":"):
            labels[line[:-1]] = len(statements)
    registers = re.findall(rf"Function {kernel}:\s*REG:(\d+)", usage)[0]
    return Listing([_instruction(statement, labels) for statement in statements], int(registers))


def _instruction(statement: str, labels: dict[str, int]) -> Instruction:
    opcode = statement.split()[statement.startswith("@")]
    target = labels[re.findall(r"`\((.+)\)", statement)[0]] if opcode.startswith("BRA") else None
    return Instruction(statement.startswith("@"), opcode, target)
