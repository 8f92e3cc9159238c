"""From PTX text to a Module. It checks the form; what an instruction means is for the translator to check."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from .syntax import (
    BITS,
    AddressPart,
    Function,
    Group,
    Instruction,
    Label,
    Module,
    Name,
    Operand,
    Place,
    PtxError,
    Real,
    Variable,
)
from .tokens import MAX_DEPTH, Tokens, shown

MAX_VARIABLE_BYTES = 1 << 30  # of one, and of a module's together
MAX_ALIGNMENT = 4096
MAX_INSTRUCTIONS = 300_000

_SPACES = ("reg", "param", "local", "shared", "global", "const")
_LINKAGES = (".visible", ".weak", ".extern", ".common")
_OPAQUE_TYPES = ("texref", "samplerref", "surfref")
_CLOSING = {"{": "}", "[": "]", "(": ")"}
_NAME_START = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_$%")

_Item = TypeVar("_Item")


def parse(text: str) -> Module:
    return _Parser(text).module()


class _Scope:
    def __init__(self, parent: "_Scope | None") -> None:
        self.parent = parent
        self.names: dict[str, Variable | Label | Function] = {}
        self.families: dict[str, tuple[Variable, int]] = {}  # `%r<8>`, whose members are made as they are used

    def add(self, declared: Variable | Label, line: int) -> None:
        if self.names.setdefault(declared.name, declared) is not declared:
            raise PtxError(line, f"{shown(declared.name)} is declared twice")

    def find(self, name: str) -> Variable | Label | Function | None:
        if name not in self.names:
            stem = name.rstrip("0123456789")
            first, count = self.families.get(stem, (None, 0))
            if first is None or not 0 < len(name) - len(stem) < 20 or int(name[len(stem) :]) >= count:
                return self.parent.find(name) if self.parent else None
            self.names[name] = replace(first, name=name)
        return self.names[name]


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = Tokens(text)
        self._scope = self._globals = _Scope(None)
        self._uses: list[tuple[Name, _Scope]] = []  # looked up at the end, since a label may come later
        self._module = Module([], [], {}, is_debug="debug" in self._header())
        self._instructions = 0
        self._place: Place | None = None
        self._places: dict[tuple[int, int, int], Place] = {}  # the latest at each file, line and column

    def module(self) -> Module:
        tokens = self._tokens
        while tokens.next:
            if not self._skip_remark():
                self._definition()
        for name, scope in self._uses:
            name.target = scope.find(name.text)
        self._module.functions.extend(
            each for name, each in self._globals.names.items() if isinstance(each, Function) and each.name == name
        )
        return self._module

    def _header(self) -> list[str]:
        """Gives the words of its target."""
        tokens = self._tokens
        tokens.expect(".version")
        if not re.fullmatch(r"\d+\.\d+", tokens.next):
            tokens.fail("a version")
        tokens.take()
        tokens.expect(".target")
        target, line = self._separated(tokens.identifier), tokens.line
        if not tokens.skip(".address_size") or tokens.count() != 64:
            raise PtxError(line, "expected `.address_size 64`")
        return target

    def _skip_remark(self) -> bool:
        """Takes a directive that may stand anywhere."""
        tokens = self._tokens
        if tokens.skip(".loc"):
            self._location()
        elif tokens.skip(".file"):
            number = tokens.count()
            self._module.files[number] = tokens.string()
            while tokens.skip(","):
                tokens.count()
        elif tokens.skip(".pragma"):
            self._separated(tokens.string)
            tokens.expect(";")
        else:
            return tokens.skip(";")
        return True

    def _location(self) -> None:
        tokens, caller = self._tokens, None
        own = tokens.count(), tokens.count(), tokens.count()
        while tokens.skip(","):
            if tokens.skip("inlined_at"):
                at = tokens.count(), tokens.count(), tokens.count()
                caller = self._places.get(at) or Place(at[0], at[1], None)
            else:
                tokens.expect("function_name")
                tokens.take()
                if tokens.skip("+"):
                    tokens.count()
        self._place = self._places[own] = Place(own[0], own[1], caller)

    def _definition(self) -> None:
        tokens = self._tokens
        linkage = tokens.take() if tokens.next in _LINKAGES else ""
        if tokens.next in (".entry", ".func"):
            self._function()
        elif tokens.skip(".alias"):
            alias = tokens.identifier()
            tokens.expect(",")
            if not isinstance(function := self._globals.names.get(tokens.next), Function):
                tokens.fail("a function")
            self._globals.names[alias] = function
            tokens.take()
        else:
            self._declaration(is_extern=linkage == ".extern")

    def _function(self) -> None:
        tokens = self._tokens
        line, is_kernel = tokens.line, tokens.take() == ".entry"
        self._scope, self._place = _Scope(self._globals), None
        self._skip_attribute()
        results = [] if is_kernel else self._parameters()
        function = Function(tokens.identifier(), line, is_kernel, results, self._parameters(), {}, None)
        while tokens.next.startswith("."):
            if not self._skip_remark():
                directive = tokens.take()
                function.directives[directive] = self._separated(tokens.count) if tokens.next[:1].isdigit() else []
        if not tokens.skip(";"):
            function.body = []
            self._block(function.body, 0)
        self._scope = self._globals
        known = self._globals.names.setdefault(function.name, function)
        if known is not function:
            if not isinstance(known, Function) or None not in (known.body, function.body):
                raise PtxError(line, f"{shown(function.name)} is defined twice")
            if function.body is not None:
                self._globals.names[function.name] = function

    def _parameters(self) -> list[Variable]:
        def parameter() -> Variable:
            variable = self._declarator(self._qualifiers(("param", "reg")))
            self._scope.add(variable, variable.line)
            return variable

        return self._bracketed(parameter) if self._tokens.next == "(" else []

    def _block(self, body: list[Instruction | Label], depth: int) -> None:
        tokens = self._tokens
        if depth > MAX_DEPTH:
            raise PtxError(tokens.line, f"scopes are nested deeper than the limit of {MAX_DEPTH}")
        tokens.expect("{")
        outer, self._scope = self._scope, _Scope(self._scope)
        while not tokens.skip("}"):
            if tokens.next == "{":
                self._block(body, depth + 1)
            elif tokens.next[:1] not in (".", ";"):
                body.append(self._statement())
            elif not self._skip_remark():
                self._declaration(is_extern=tokens.skip(".extern"))
        self._scope = outer

    def _statement(self) -> Instruction | Label:
        tokens = self._tokens
        line, guard = tokens.line, self._name() if tokens.skip("@") else None
        if tokens.next[:1] not in _NAME_START:
            tokens.fail("an instruction or `}`")
        words = [tokens.take()]
        if not guard and tokens.skip(":"):
            return self._label(words[0], line)
        self._instructions += 1
        if self._instructions > MAX_INSTRUCTIONS:
            raise PtxError(line, f"the PTX passes the limit of {MAX_INSTRUCTIONS:,} instructions")
        while tokens.next.startswith("."):
            words.append(tokens.take())
        operands = () if tokens.next == ";" else tuple(self._separated(self._operand))
        tokens.expect(";")
        return Instruction("".join(words), operands, guard, line, self._place)

    def _label(self, name: str, line: int) -> Label:
        tokens, label = self._tokens, Label(name)
        self._scope.add(label, line)
        if tokens.skip(".branchtargets"):
            label.targets = tuple(self._separated(self._name))
        elif tokens.next in (".callprototype", ".calltargets"):  # the call's own arguments say as much
            while tokens.next and tokens.next != ";":
                tokens.take()
        return label

    def _operand(self, depth: int = 0) -> Operand:
        tokens = self._tokens
        if depth > 2:
            tokens.fail("a simpler operand")
        if tokens.next in ("{", "["):
            return Group(tokens.next, tuple(self._bracketed(lambda: self._operand(depth + 1))))
        if tokens.next[:1] in _NAME_START or tokens.next == "!":
            name = self._name()
            return Group("|", (name, self._name())) if tokens.skip("|") else name
        if tokens.next == "(" and not depth:
            return self._list_or_constant()
        return tokens.constant()

    def _list_or_constant(self) -> Operand:
        """A call's arguments, or a constant that starts with a bracket."""
        items = self._bracketed(lambda: self._operand(1))
        if len(items) == 1 and isinstance(items[0], int) and self._tokens.next not in (",", ";"):
            return self._tokens.continued(items[0])
        return Group("(", tuple(items))

    def _name(self) -> Name:
        tokens = self._tokens
        negated = tokens.skip("!")
        if tokens.next[:1] not in _NAME_START:
            tokens.fail("a name")
        name = Name(tokens.take(), negated=negated)
        if tokens.next in ("+", "-"):
            name.offset = tokens.integer()
        self._uses.append((name, self._scope))
        return name

    def _declaration(self, is_extern: bool) -> None:
        tokens = self._tokens
        kind = self._qualifiers(("global", "const", "shared") if self._scope is self._globals else _SPACES)
        kind.is_extern = is_extern

        def declare() -> None:
            variable = self._declarator(kind)
            if variable.space == "reg" and tokens.skip("<"):
                self._scope.families[variable.name] = variable, tokens.count()
                tokens.expect(">")
                return
            if variable.space in ("global", "const") and tokens.skip("="):
                self._initializer(variable, 0)
                needed = len(variable.values) * BITS.get(variable.type, 0) // 8
                variable.size = variable.size or needed
                if needed > variable.size:
                    raise PtxError(variable.line, f"{shown(variable.name)} has more values than room")
            earlier = self._scope.names.get(variable.name)
            if isinstance(earlier, Variable) and earlier.is_extern:  # it was only announced
                del self._scope.names[variable.name]
            self._scope.add(variable, variable.line)
            if variable.space in ("global", "const", "shared"):
                self._module.variables.append(variable)

        self._separated(declare)
        tokens.expect(";")

    def _qualifiers(self, spaces: tuple[str, ...]) -> Variable:
        """A variable with no name yet."""
        tokens = self._tokens
        kind, lanes, is_pointer = Variable("", tokens.line, "", "", 0, 1), 1, False
        if not tokens.next.startswith(".") or tokens.next.split(".")[1] not in spaces:
            tokens.fail("a declaration")
        while tokens.next.startswith("."):
            if self._skip_attribute():
                continue
            for word in tokens.take().split(".")[1:]:
                if word == "align":
                    alignment = tokens.count()
                    if alignment.bit_count() != 1 or alignment > MAX_ALIGNMENT:
                        raise PtxError(kind.line, f"an alignment must be a power of two, up to {MAX_ALIGNMENT}")
                    kind.alignment = kind.alignment if is_pointer else alignment
                elif word in _SPACES:
                    kind.space = kind.space or word  # a second one is where a pointer leads
                elif word in BITS:
                    kind.type, kind.size = word, BITS[word] // 8
                elif word in ("v2", "v4"):
                    lanes = int(word[1])
                elif word == "ptr":
                    is_pointer = True
                elif word in _OPAQUE_TYPES:
                    kind.size = 8
                else:
                    raise PtxError(kind.line, f"a declaration cannot have {shown('.' + word)}")
        if not kind.size:
            tokens.fail("a type")
        kind.size, kind.is_array = kind.size * lanes, lanes > 1
        kind.alignment = max(kind.alignment, kind.size)
        return kind

    def _skip_attribute(self) -> bool:
        if not self._tokens.skip(".attribute"):
            return False
        self._tokens.expect("(")
        self._tokens.expect(".managed")
        self._tokens.expect(")")
        return True

    def _declarator(self, kind: Variable) -> Variable:
        tokens = self._tokens
        variable = replace(kind, line=tokens.line, name=tokens.identifier(), values=[])
        while tokens.skip("["):
            variable.size *= 0 if tokens.next == "]" else tokens.count()
            variable.is_array = True
            tokens.expect("]")
            if variable.size > MAX_VARIABLE_BYTES:
                raise PtxError(
                    variable.line, f"{shown(variable.name)} passes the limit of {MAX_VARIABLE_BYTES >> 30} GiB"
                )
        return variable

    def _initializer(self, variable: Variable, depth: int) -> None:
        tokens = self._tokens
        if tokens.next == "{":
            if depth:  # a short row would need padding
                raise PtxError(tokens.line, "an initializer with nested braces is not supported; flatten it")
            self._bracketed(lambda: self._initializer(variable, 1))
        elif tokens.next[:1] in _NAME_START:
            variable.values.append(AddressPart(self._address(), 0))
        else:
            value: AddressPart | Real | int = tokens.constant()
            if isinstance(value, int) and tokens.skip("("):  # a mask, which picks one byte of an address
                value = AddressPart(self._address(), max((value % 2**64).bit_length() - 8, 0))
                tokens.expect(")")
            variable.values.append(value)

    def _address(self) -> Name:
        tokens = self._tokens
        if not tokens.skip("generic"):
            return self._name()
        tokens.expect("(")
        name = self._name()
        tokens.expect(")")
        name.offset += tokens.integer() if tokens.next in ("+", "-") else 0
        return name

    def _separated(self, item: Callable[[], _Item]) -> list[_Item]:
        items = [item()]
        while self._tokens.skip(","):
            items.append(item())
        return items

    def _bracketed(self, item: Callable[[], _Item]) -> list[_Item]:
        closing = _CLOSING[self._tokens.take()]
        items = [] if self._tokens.next == closing else self._separated(item)
        self._tokens.expect(closing)
        return items
