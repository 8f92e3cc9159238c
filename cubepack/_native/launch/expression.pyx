"""Evaluating geometry and `require=` expressions, in 64-bit integers with Python's rounding."""

cimport cython

from ..arrays.view cimport name_of, words_of
from ..values.arithmetic cimport add_overflows, mul_overflows, sub_overflows
from ..values.numbers cimport SIGNED, integer_of, read_number

import operator

OPERATIONS = tuple(
    "literal number size axis multiprocessors shape stride folded_shape folded_stride "
    "and or + - * // % cdiv next_pow2 min max == != < <= > >=".split()
)

cdef enum:
    LITERAL, NUMBER, SIZE, AXIS
    MULTIPROCESSORS  # a recipe keeps its device's count after its axes, and `left` is that place
    SHAPE, STRIDE  # of the axis in `right`, which may count from the end
    FOLDED_SHAPE, FOLDED_STRIDE  # of all but the last `right` axes, taken as one
    AND, OR, ADD, SUB, MUL, DIV, MOD, CDIV, NEXT_POW2, MIN, MAX, EQ, NE, LT, LE, GT, GE

cdef enum:
    DIVIDES_BY_ZERO = 1
    OVERFLOWS


cdef class Expression:
    """`nodes` are (operation, left, right), children first. `names` pairs each name with its node."""

    def __init__(self, str label, nodes, names):
        self.label = label
        self.names = tuple(names)
        for operation, left, right in nodes:
            self.nodes.push_back(Node(OPERATIONS.index(operation), left, right))

    def extent_from(self, value_of, holds):
        """Its value as an extent, where `value_of(name)` may give a library's symbol in place of an int.

        `holds(comparison)` says whether one that involves a symbol is known to be true.
        """
        cdef Symbols symbols = Symbols(self, value_of, holds)
        extent = evaluate_node[object](self, &self.nodes.back(), <void*>symbols, None)
        if holds(extent < 0):
            raise negative(self, extent, symbols.shown_values())
        return extent

    def constant(self):
        """The value of an expression made of literals alone."""
        if any([NUMBER <= node.operation < AND for node in self.nodes]):
            raise ValueError(f"{self.label} is not constant")
        return self.evaluate(NULL)

    cdef int64_t evaluate(self, const Scope* scope) except? -1:
        return evaluate_node[int64_t](self, &self.nodes.back(), scope, 0)

    cdef int size_slot(self) noexcept:
        return self.nodes[0].left if self.nodes.size() == 1 and self.nodes[0].operation == SIZE else -1

    cdef str shown_values(self, const Scope* scope):
        return ", ".join([f"{name} = {leaf_value(self, &self.nodes[at], scope)}" for name, at in self.names])


@cython.final
@cython.internal
cdef class Symbols:
    """Takes the place of a call's Scope while an operator is traced."""

    cdef Expression expression
    cdef object value_of, holds

    def __cinit__(self, Expression expression, value_of, holds):
        self.expression, self.value_of, self.holds = expression, value_of, holds

    cdef leaf_value(self, const Node* node):
        cdef const Node* named
        for name, at in self.expression.names:
            named = &self.expression.nodes[at]
            if named.operation == node.operation and named.left == node.left and named.right == node.right:
                return self.integer(self.value_of(name), name)

    cdef integer(self, value, name):
        cdef Number number
        if not isinstance(value, int):
            return value
        read_number(value, &number, name)
        return integer_of(&number, f"{self.expression.label}: {name}")

    cdef str shown_values(self):
        return ", ".join([f"{name} = {self.integer(self.value_of(name), name)}" for name, _ in self.expression.names])

    cdef apply(self, int operation, a, b):
        cdef int64_t result = 0
        cdef int fault = DIVIDES_BY_ZERO if DIV <= operation <= CDIV and self.holds(b == 0) else 0
        if type(a) is int and type(b) is int:
            fault = calculate(operation, a, b, &result)
        elif not fault:
            return ON_SYMBOLS[operation](a, b) if operation < EQ else int(bool(ON_SYMBOLS[operation](a, b)))
        if fault:
            raise failure(self.expression, fault, self.shown_values())
        return result


cdef next_pow2_of_symbol(least):
    power = 1
    while power < least:
        power *= 2
    return power


# The library's symbols round as Python does, and bound their own range.
cdef dict ON_SYMBOLS = {
    ADD: operator.add, SUB: operator.sub, MUL: operator.mul, DIV: operator.floordiv, MOD: operator.mod,
    CDIV: lambda a, b: -(-a // b), NEXT_POW2: lambda a, _: next_pow2_of_symbol(a), MIN: min, MAX: max,
    EQ: operator.eq, NE: operator.ne, LT: operator.lt, LE: operator.le, GT: operator.gt, GE: operator.ge,
}

ctypedef fused Integer:
    int64_t
    object


cdef Integer evaluate_node(Expression expression, const Node* node, const void* scope, Integer a):
    """`scope` is a Scope for C integers, and Symbols for objects. `a` is passed only to choose between them."""
    cdef int operation = node.operation
    cdef Integer b
    cdef int64_t result = 0
    if operation == LITERAL:
        return node.left
    if operation < AND:
        if Integer is object:
            return (<Symbols>scope).leaf_value(node)
        else:
            return leaf_value(expression, node, <const Scope*>scope)
    a = evaluate_node(expression, &expression.nodes[node.left], scope, a)
    if operation <= OR:  # the truth of a symbol is asked only here, since its library then specializes on it
        if operation == (OR if a else AND):
            return a
        return evaluate_node(expression, &expression.nodes[node.right], scope, a)
    b = evaluate_node(expression, &expression.nodes[node.right], scope, a)
    if Integer is object:
        return (<Symbols>scope).apply(operation, a, b)
    else:
        if fault := calculate(operation, a, b, &result):
            raise failure(expression, fault, expression.shown_values(<const Scope*>scope))
        return result


cdef inline int64_t leaf_value(Expression expression, const Node* node, const Scope* scope) except? -1:
    if node.operation == LITERAL:  # a constant's name
        return node.left
    if node.operation == AXIS:
        return axis_value(scope, node.left)
    if node.operation > AXIS:
        return uncommon_leaf_value(expression, node, scope)
    cdef const Value* value = &scope.values[node.left]
    if node.operation == SIZE:
        return value.view.size if value.view != NULL else 0
    return value.number.integer if value.number.kind <= SIGNED else wide_operand(expression, node, value)


cdef int64_t uncommon_leaf_value(Expression expression, const Node* node, const Scope* scope) except? -1:
    if node.operation == MULTIPROCESSORS:
        return scope.axes[node.left].first
    cdef const View* view = scope.values[node.left].view
    if view == NULL:
        return 0
    if node.operation == FOLDED_SHAPE:
        return folded_shape(expression, view, view.rank - node.right)
    if node.operation == FOLDED_STRIDE:
        return folded_stride(expression, view, view.rank - node.right)
    cdef int64_t axis = node.right + view.rank if node.right < 0 else node.right
    if not 0 <= axis < view.rank:
        raise ValueError(f"{expression.label} uses axis {node.right} of {name_of(view)}, which has rank {view.rank}")
    return view.shape[axis] if node.operation == SHAPE else view.strides[axis]


cdef int64_t folded_shape(Expression expression, const View* view, int axes) except -1:
    cdef int64_t product = 1
    cdef int d
    for d in range(axes):
        if mul_overflows(product, view.shape[d], &product):  # an empty array's extents may be any
            raise OverflowError(f"{expression.label} does not fit 64 bits")
    return product


cdef int64_t folded_stride(Expression expression, const View* view, int axes) except? -1:
    """As `Tensor::stride` has it."""
    cdef int64_t stride = 0, expected
    cdef int d
    for d in range(axes):
        if view.shape[d] > 1 or axes == 1:
            stride = view.strides[d]
    expected = stride
    for d in range(axes - 1 if view.size else -1, -1, -1):
        if view.shape[d] != 1 and view.strides[d] != expected:
            raise ValueError(
                f"{expression.label} uses the stride of the leading axes of {name_of(view)}, but they have no single "
                f"one: their shape is {words_of(view.shape, axes)} and their strides are {words_of(view.strides, axes)}"
            )
        mul_overflows(expected, view.shape[d], &expected)
    return stride


cdef inline int calculate(int operation, int64_t a, int64_t b, int64_t* result) noexcept:
    """Returns a fault, or 0."""
    if operation >= MIN:
        result[0] = compare(operation, a, b)
        return 0
    if operation >= DIV and b == 0:
        return next_pow2(a, result) if operation == NEXT_POW2 else DIVIDES_BY_ZERO  # the former's `b` is always 0
    return OVERFLOWS if calculation_overflows(operation, a, b, result) else 0


cdef int next_pow2(int64_t least, int64_t* power) noexcept:
    power[0] = 1
    while power[0] < least:
        if add_overflows(power[0], power[0], power):
            return OVERFLOWS
    return 0


cdef inline int64_t compare(int operation, int64_t a, int64_t b) noexcept:
    if operation == MIN:
        return min(a, b)
    if operation == MAX:
        return max(a, b)
    if a == b:
        return operation == EQ or operation == LE or operation == GE
    if a < b:
        return operation == NE or operation == LT or operation == LE
    return operation == NE or operation == GT or operation == GE


cdef inline bint calculation_overflows(int operation, int64_t a, int64_t b, int64_t* result) noexcept:
    if operation == ADD:
        return add_overflows(a, b, result)
    if operation == SUB:
        return sub_overflows(a, b, result)
    if operation == MUL:
        return mul_overflows(a, b, result)
    if b == -1:  # the one division that can trap
        return operation != MOD and sub_overflows(0, a, result)
    cdef int64_t quotient = a // b, rest = a % b  # C's, toward zero
    if rest and (rest < 0) != (b < 0):
        quotient -= 1
        rest += b
    result[0] = quotient if operation == DIV else rest if operation == MOD else quotient + (rest != 0)
    return False


cdef int64_t wide_operand(Expression expression, const Node* node, const Value* value) except? -1:
    cdef const Node* named
    for name, at in expression.names:
        named = &expression.nodes[at]
        if named.operation == NUMBER and named.left == node.left:
            return integer_of(&value.number, f"{expression.label}: {name}")
    return integer_of(&value.number, expression.label)


cdef failure(Expression expression, int fault, str values):
    error, cause = (OverflowError, "does not fit 64 bits") if fault == OVERFLOWS else (ValueError, "divides by zero")
    return error(f"{expression.label} {cause}{', with ' if values else ''}{values}")


cdef negative(Expression expression, extent, str values):
    return ValueError(f"{expression.label} is {extent}, but cannot be negative; {values}")


cdef int refuse_negative(Expression expression, const Scope* scope, int64_t extent) except -1:
    raise negative(expression, extent, expression.shown_values(scope))
