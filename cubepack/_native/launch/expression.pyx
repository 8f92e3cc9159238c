"""Evaluating geometry and `require=` expressions, in 64-bit integers with Python's rounding."""

cimport cython

from ..values.arithmetic cimport add_overflows, mul_overflows, sub_overflows
from ..values.numbers cimport SIGNED, integer_of, read_number

import operator

OPERATIONS = tuple("literal number size axis and or + - * // % cdiv min max == != < <= > >=".split())

cdef enum:
    LITERAL, NUMBER, SIZE, AXIS, AND, OR, ADD, SUB, MUL, DIV, MOD, CDIV, MIN, MAX, EQ, NE, LT, LE, GT, GE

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
        if any([NUMBER <= node.operation <= AXIS for node in self.nodes]):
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
            if named.operation == node.operation and named.left == node.left:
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


# The library's symbols round as Python does, and bound their own range.
cdef dict ON_SYMBOLS = {
    ADD: operator.add, SUB: operator.sub, MUL: operator.mul, DIV: operator.floordiv, MOD: operator.mod,
    CDIV: lambda a, b: -(-a // b), MIN: min, MAX: max,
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
    cdef const Value* value = &scope.values[node.left]
    if node.operation == SIZE:
        return value.view.size if value.view != NULL else 0
    return value.number.integer if value.number.kind <= SIGNED else wide_operand(expression, node, value)


cdef inline int calculate(int operation, int64_t a, int64_t b, int64_t* result) noexcept:
    """Returns a fault, or 0."""
    if operation >= MIN:
        result[0] = compare(operation, a, b)
        return 0
    if operation >= DIV and b == 0:
        return DIVIDES_BY_ZERO
    return OVERFLOWS if calculation_overflows(operation, a, b, result) else 0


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
