"""Evaluating geometry and `require=` expressions, in 64-bit integers with Python's rounding."""

from ..values.arithmetic cimport add_overflows, mul_overflows, sub_overflows
from ..values.numbers cimport SIGNED, integer_of

OPERATIONS = tuple("literal number size axis and or + - * // % cdiv min max == != < <= > >=".split())

cdef enum:
    LITERAL, NUMBER, SIZE, AXIS, AND, OR, ADD, SUB, MUL, DIV, MOD, CDIV, MIN, MAX, EQ, NE, LT, LE, GT, GE


cdef class Expression:
    """`nodes` are (operation, left, right), children first. `names` pairs each name with its node."""

    def __init__(self, str label, nodes, names):
        self.label = label
        self.names = tuple(names)
        for operation, left, right in nodes:
            self.nodes.push_back(Node(OPERATIONS.index(operation), left, right))

    def constant(self):
        """The value of an expression made of literals alone."""
        if any([NUMBER <= node.operation <= AXIS for node in self.nodes]):
            raise ValueError(f"{self.label} is not constant")
        return self.evaluate(NULL)

    cdef int64_t evaluate(self, const Scope* scope) except? -1:
        return evaluate_node(self, &self.nodes.back(), scope)

    cdef int size_slot(self) noexcept:
        return self.nodes[0].left if self.nodes.size() == 1 and self.nodes[0].operation == SIZE else -1

    cdef str shown_values(self, const Scope* scope):
        return ", ".join([f"{name} = {evaluate_node(self, &self.nodes[at], scope)}" for name, at in self.names])


cdef int64_t evaluate_node(Expression expression, const Node* node, const Scope* scope) except? -1:
    cdef int operation = node.operation
    cdef const Value* value
    cdef int64_t a, b, result = 0
    if operation == LITERAL:
        return node.left
    if operation == AXIS:
        return axis_value(scope, node.left)
    if operation == SIZE:
        value = &scope.values[node.left]
        return value.view.size if value.view != NULL else 0
    if operation == NUMBER:
        value = &scope.values[node.left]
        return value.number.integer if value.number.kind <= SIGNED else wide_operand(expression, node, value)
    a = evaluate_node(expression, &expression.nodes[node.left], scope)
    if operation == (OR if a else AND):
        return a
    b = evaluate_node(expression, &expression.nodes[node.right], scope)
    if operation <= OR:
        return b
    if operation >= MIN:
        return compare(operation, a, b)
    if operation >= DIV and b == 0:
        return refuse(expression, scope, ValueError, "divides by zero")
    if calculation_overflows(operation, a, b, &result):
        return refuse(expression, scope, OverflowError, "does not fit 64 bits")
    return result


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


cdef int64_t refuse(Expression expression, const Scope* scope, error, str cause) except -1:
    values = f", with {expression.shown_values(scope)}" if expression.names else ""
    raise error(f"{expression.label} {cause}{values}")


cdef int refuse_negative(Expression expression, const Scope* scope, int64_t extent) except -1:
    raise ValueError(f"{expression.label} is {extent}, but cannot be negative; {expression.shown_values(scope)}")
