"""One PTX function as a C++ function."""

from . import instructions  # noqa: F401
from .flow import name_of, registers_in
from .function_context import FunctionContext, Refusal, value_type
from .instructions.wgmma import with_accumulators_followed
from .module_context import ModuleContext
from .operation import Op
from .speculation import Use
from .syntax import Function, Label, Name, Place, UnsupportedError
from .tokens import shown

MAX_LOCAL_BYTES = 512 << 10  # CUDA's limit, and the size of a fiber's stack


def signature(function: Function, name: str) -> str:
    result = value_type(function.results[0].size) if function.results else "void"
    listed = [] if function.is_kernel else function.parameters
    return f"static {result} {name}(Thread& t{''.join(f', {value_type(v.size)} a{k}' for k, v in enumerate(listed))})"


class FunctionCode(FunctionContext):
    def __init__(self, module: ModuleContext, function: Function) -> None:
        super().__init__(module, function)
        self._place: Place | None = None
        self._statements = list(map(self._statement, range(len(self.flow.body))))
        if len(function.results) > 1:
            self.needs.refusals.append(Refusal([], function.line, "a function with several results"))
        self._result = self._own_result()

    def text(self) -> str:
        held = [f"HeldRead {self.held_read(load)} = {{}};" for load in sorted(self.held.loads)] if self.held else []
        return "\n".join(
            [
                signature(self.function, self.module.function_name(self.function)) + " {",
                "const u64 window = t.window;",
                *self._declarations,
                *(f"u64 round{loop.first} = 0;" for loop in self._loops.values()),
                *held,
                *self.accumulators.declarations(),
                *filter(None, self._statements),
                f"done: return {self._result};\n}}",
            ]
        )

    def _own_result(self) -> str:
        if not self.function.results:
            return ""
        result = self.function.results[0]
        if result.space == "reg" and not result.is_array and 0 < result.size <= 8:
            return self.value_of(Name(result.name, target=result))
        if result.space == "reg":
            self.needs.refusals.append(Refusal([], result.line, f"the result {shown(result.name)}"))
        return self.storage_of(result)

    def _statement(self, index: int) -> str:
        item = self.flow.body[index]
        if isinstance(item, Label):
            if loop := self._loops.get(item):
                return f"{self._label(item)}: round{loop.first} = 0; again{loop.first}:;"
            return f"{self._label(item)}:;" if item in self.flow.targets else ""
        if item.place is None or item.place is not self._place:
            # With `-G`, inlined code does not say where from, but it follows the line that called it.
            self._place, self._frames = item.place, self.module.lines.frames(item) or self._frames
        op = Op(item, index, self)
        try:
            code = with_accumulators_followed(op, op.translate())
            guard = op.get(item.guard, "pred") if item.guard else ""
            uses = "".join(self._announce(op, use) for use in self.held.uses[index]) if self.held else ""
            if self._local_bytes > MAX_LOCAL_BYTES:
                self._local_bytes = 0
                raise UnsupportedError(f"its function passes the limit of {MAX_LOCAL_BYTES >> 10} KiB of local memory")
        except UnsupportedError as error:
            reason = f" ({error})" if error.args else ""
            self.needs.refusals.append(Refusal(self._frames, item.line, f"{shown(item.opcode)}{reason}"))
            return ""
        return f"{uses}if ({guard}) {{{code}}}" if guard else f"{uses}{{{code}}}"

    def _announce(self, op: Op, use: Use) -> str:
        """Tells the sanitizer of a read that was held back, if this instruction takes its value."""
        guard, condition = op.instruction.guard, "true"
        if guard and use.register is not guard.target:
            condition = op.get(guard, "pred")
        elif name_of(op.instruction) == "selp" and use.register not in registers_in(guard, op.args[3]):
            sides = [(op.args[1], ""), (op.args[2], "!")]
            chosen = [sign + op.get(op.args[3], "pred") for each, sign in sides if use.register in registers_in(each)]
            condition = " || ".join(chosen) or "true"
        return f"if ({condition}) use_held_read(t, {self.held_read(use.load)});"
