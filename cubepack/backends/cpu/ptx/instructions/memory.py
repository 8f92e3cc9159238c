"""Moves, addresses, loads and stores. include/cubepack/ptx/memory.h has the functions that they call.

An address is the host's own, except in the shared space, where it is an offset as on a GPU.
"""

from ..flow import is_volatile
from ..operation import Op, c_type, handles, items_of
from ..syntax import BITS, Group, Name, Operand, UnsupportedError, Variable
from ..tokens import shown

EVERY_TYPE = " ".join(BITS)
CACHE_HINTS = r"nc|ca|cg|cs|lu|cv|wb|wt|L[12]::\w+"

_SPACES = (
    "global",
    "const",
    "local",
    "shared",
    "shared::cta",
    "shared::cluster",
    "param",
    "param::entry",
    "param::func",
)


def take_space(op: Op) -> str:
    return op.take(_SPACES).replace("shared::cluster", "cluster").partition("::")[0] or "generic"


def host_address(op: Op, operand: Operand, space: str) -> str:
    if not isinstance(operand, Group) or operand.bracket != "[" or len(operand.items) != 1:
        raise UnsupportedError("an address must be in brackets")
    (inside,) = operand.items
    variable = inside.target if isinstance(inside, Name) else None
    if space == "cluster":
        return f"from_cluster_address(t, {op.get(inside, 'u32')})"
    if space == "shared" or (isinstance(variable, Variable) and variable.space == "shared"):
        return f"(window + {op.get(inside, 'u32')})"
    return op.get(inside, "u64")


def take_vector(op: Op, operand: Operand) -> tuple[Operand, ...]:
    parts = items_of(operand)
    if len(parts) != int((op.take("v2 v4 v8") or "v1")[1]):
        raise UnsupportedError(f"it has a vector of {len(parts)}")
    return parts


def take_hints(op: Op, count: int) -> tuple[Operand, ...]:
    """Gives the operands, without the one that a cache hint adds."""
    operands = op.operands(count, count + ("L2::cache_hint" in op.modifiers))
    op.ignore(CACHE_HINTS)
    return operands[:count]


def take_fence(op: Op, order: str) -> str:
    """Takes the scope of an atomic access, and gives what its order puts before it."""
    whole_device = int(op.take("cta cluster gpu sys") != "cta")
    return f"fence(t, {whole_device});" if order in ("release", "acq_rel") else ""


@handles("mov", EVERY_TYPE)
def _move(op: Op) -> str:
    to, source = map(items_of, op.operands(2))
    if len(to) == len(source) == 1:
        return op.put(to[0], op.get(source[0]))
    bits = BITS[op.type] // max(len(to), len(source), 1)
    if min(len(to), len(source)) != 1 or f"b{bits}" not in BITS:
        raise UnsupportedError("its operands do not match")
    if len(source) > 1:
        parts = [f"({c_type(op.type)}){op.get(part, f'b{bits}')} << {bits * k}" for k, part in enumerate(source)]
        return op.result(" | ".join(parts))
    parts = [op.put(part, f"whole >> {bits * k}", f"b{bits}") for k, part in enumerate(to)]
    return f"{c_type(op.type)} whole = {op.get(source[0])};" + "".join(parts)


class _Access:
    """A load or a store. Its code has the address in `at`."""

    def __init__(self, op: Op, address: Operand, values: Operand) -> None:
        self.op, self.parts, self.item_size = op, take_vector(op, values), BITS[op.type] // 8
        self.size, space = len(self.parts) * self.item_size, take_space(op)
        op.ignore("weak|volatile|mmio")
        self.order = "volatile" if is_volatile(op.instruction) else op.take("relaxed acquire release")
        self.address, self.fence = host_address(op, address, space), take_fence(op, self.order)
        variable = op.function.flow.variable_behind(address)
        # No other thread can see it, so that neither the sanitizer nor an order has anything to do.
        self.is_private = space == "param" or (variable is not None and variable.space in ("local", "param"))
        self.direct = self._within_parameter(address)

    def _within_parameter(self, address: Operand) -> str:
        """A pointer that lets the host's compiler keep a call's argument in a register."""
        assert isinstance(address, Group)
        (name,) = address.items
        if not isinstance(name, Name) or not isinstance(name.target, Variable) or name.target.space != "param":
            return ""
        if not 0 <= name.offset <= name.target.size - self.size:
            raise UnsupportedError(f"it reaches outside {shown(name.text)}")
        return f"{self.op.function.bytes_of(name.target)} + {name.offset}"

    def item(self, k: int) -> str:
        """For a private access, `at` is not needed."""
        base = self.direct or (self.address if self.is_private else "at")
        return f"*(loose_{c_type(self.op.type)}*)({base} + {k * self.item_size})"

    def kept_in_step(self, code: str) -> str:
        """Warp code that relies on `volatile` needs each lane to make one access before any makes the next."""
        step = "" if self.op.function.checked else self.op.function.step(self.op.index)
        return step + code


@handles("ld ldu", EVERY_TYPE)
def _load(op: Op) -> str:
    values, address = take_hints(op, 2)
    access = _Access(op, address, values)
    size, parts = access.size, access.parts
    if access.is_private and len(parts) == 1:
        return op.put(parts[0], access.item(0))
    start = "" if access.direct else f"u64 at = {access.address};"
    access.is_private, is_private = False, access.is_private
    moves = "".join(op.put(part, access.item(k)) for k, part in enumerate(parts))
    if is_private:
        return start + moves
    if not access.order:
        return start + _announce_read(op, access) + moves
    if access.order == "volatile":
        return access.kept_in_step(f"{start} before_volatile_read(at, {size}, {op.site}); {moves}")
    op.function.needs.fibers = True
    if len(parts) == 1:
        moves = op.put(parts[0], f"load_atomically<u{BITS[op.type]}>(at)")
    return f"{start} before_atomic(at, {size}, {op.site}, Atomic::load); {moves} after_poll(t, at, {size});"


def _announce_read(op: Op, access: _Access) -> str:
    function, size, step = op.function, access.size, access.item_size
    if not function.checked:
        return ""
    if function.held is None and op.index in function.flow.piecewise_copies:
        return f"before_partial_read(t, at, {size}, {op.site});"
    if function.held is None:
        return f"before_read(t, at, {size}, {op.site});"
    # The optimizer also widens a load to take in what nothing asked for.
    used = [k for k, part in enumerate(access.parts) if function.flow.is_used(part)]
    aligned = f"check_alignment(at, {size}, {op.site});"
    if len(used) < len(access.parts):
        return aligned + "".join(f"before_read(t, at + {k * step}, {step}, {op.site});" for k in used)
    if op.index in function.held.loads:
        return f"{aligned} {function.held_read(op.index)} = {{at, {size}, {op.site}, t.waits}};"
    return f"before_read(t, at, {size}, {op.site});"


@handles("st", EVERY_TYPE)
def _store(op: Op) -> str:
    address, values = take_hints(op, 2)
    access = _Access(op, address, values)
    given = [(k, part) for k, part in enumerate(access.parts) if not (isinstance(part, Name) and part.text == "_")]
    moves = "".join(f"{access.item(k)} = {op.get(part)};" for k, part in given)
    if access.is_private:
        return moves
    start, size = f"u64 at = {access.address};", access.size
    if not access.order:
        return start + (f"before_write(t, at, {size}, {op.site});" if op.function.checked else "") + moves
    if access.order == "volatile":
        # The second step keeps a lane from running on to read what the others have yet to write.
        return access.kept_in_step(
            f"{start} before_volatile_write(at, {size}, {op.site}); {moves}"
        ) + access.kept_in_step("")
    if len(access.parts) == 1:
        moves = f"store_atomically<u{BITS[op.type]}>(at, {op.get(access.parts[0])});"
    return f"{start} {access.fence} before_atomic(at, {size}, {op.site}, Atomic::store); {moves}"


@handles("cvta", "u32 u64")
def _convert_address(op: Op) -> str:
    to_space, space, (address,) = op.take("to"), take_space(op), op.sources(1)
    if space not in ("shared", "cluster"):
        return op.result(address)
    if op.function.module.traits.maps_addresses:  # then any pointer may lead to another block
        return op.result(f"{'to' if to_space else 'from'}_cluster_address(t, {address})")
    return op.result(f"{address} - window" if to_space else f"window + (u32){address}")


@handles("isspacep")
def _is_in_space(op: Op) -> str:
    (address,), space = op.sources(1, "u64"), take_space(op)
    is_constant = f"lies_in({address}, {op.function.module.variables.constant_span()})"
    tests = {
        **{each: f"is_{each}(t, {address})" for each in ("shared", "cluster", "local", "param")},
        "const": is_constant,
        "global": f"!is_cluster(t, {address}) && !is_local(t, {address}) && !{is_constant}",
    }
    if space not in tests:
        raise UnsupportedError
    return op.result(tests[space], "pred")


@handles("alloca", "u64")
def _allocate(op: Op) -> str:
    _, size, *alignment = op.operands(2, 3)
    step = min(max(op.number(alignment[0]), 16), 4096) if alignment else 16
    op.take("local")
    return op.result(f"(u64)__builtin_alloca({op.get(size)} + {step}) + {step - 1} & -{step}ul")


@handles("stacksave", "u64")
def _save_stack(op: Op) -> str:
    """What `alloca` took is given back only when the function returns."""
    return op.put(op.operands(1)[0], "0")


@handles("createpolicy", "b64")
def _create_policy(op: Op) -> str:
    op.ignore(r"fractional|range|cvt|global|L2(::\w+)?")
    return op.put(op.operands(1, 4)[0], "0")


@handles("prefetch prefetchu applypriority discard stackrestore")
def _hint(op: Op) -> str:
    op.ignore(r"global|local|const|param|tensormap|L[12](::\w+)?")
    return ""
