"""Lowers slang's expressions to terms. Slang has already made every width and sign conversion explicit."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, ClassVar

import pyslang
from pyslang import ast

from portfolio.frontends.systemverilog import arithmetic
from portfolio.frontends.systemverilog.arithmetic import is_less
from portfolio.frontends.systemverilog.datatypes import (
    convert_constant,
    convert_integer,
    get_field_offset,
    get_literal_mask,
    get_width,
    split_dimensions,
)
from portfolio.frontends.systemverilog.errors import NotIntegralError, create_unsupported_error
from portfolio.frontends.systemverilog.netlist import HIGH_Z, UNDEFINED, Variable
from portfolio.frontends.systemverilog.selects import Reference, read_steps, truncate_address
from portfolio.frontends.systemverilog.unknowns import compare_four_state, drive_result, match_pattern
from portfolio.wordlevel.operators import CONST, to_signed
from portfolio.wordlevel.terms import (
    FALSE,
    TRUE,
    Term,
    add,
    and_,
    ashr,
    concat,
    const,
    eq,
    extract,
    is_nonzero,
    ite,
    lshr,
    mark_known,
    mul,
    negate,
    not_,
    or_,
    parity,
    replicate,
    resize,
    shl,
    sub,
    xor,
)

X_OR_Z = UNDEFINED, HIGH_Z

_Unary, _Binary = ast.UnaryOperator, ast.BinaryOperator
_PROPAGATED, _STREAMING = ast.ConversionKind.Propagated, ast.ConversionKind.StreamingConcat
_LOGICAL_AND, _LOGICAL_OR, _IMPLICATION = _Binary.LogicalAnd, _Binary.LogicalOr, _Binary.LogicalImplication
_SIMPLE_RANGE, _INDEXED_DOWN = ast.RangeSelectionKind.Simple, ast.RangeSelectionKind.IndexedDown


def compare_case_equality(a: Term, b: Term) -> Term:
    return compare_four_state(a, b, bool(get_literal_mask(a, X_OR_Z) or get_literal_mask(b, X_OR_Z)))


def match_wildcards(a: Term, pattern: Term) -> Term:
    return arithmetic.match_masked_bits(
        a, pattern, get_literal_mask(pattern, X_OR_Z), partial(match_pattern, ops=X_OR_Z)
    )


_UNARY: dict[ast.UnaryOperator, Callable[[Term], Term]] = {
    _Unary.Plus: lambda a: a,
    _Unary.Minus: negate,
    _Unary.BitwiseNot: not_,
    _Unary.BitwiseAnd: lambda a: eq(a, const(-1, a.width)),
    _Unary.BitwiseOr: is_nonzero,
    _Unary.BitwiseXor: parity,
    _Unary.BitwiseNand: lambda a: not_(eq(a, const(-1, a.width))),
    _Unary.BitwiseNor: lambda a: not_(is_nonzero(a)),
    _Unary.BitwiseXnor: lambda a: not_(parity(a)),
    _Unary.LogicalNot: lambda a: not_(is_nonzero(a)),
}
_BINARY: dict[ast.BinaryOperator, Callable[[Term, Term], Term]] = {
    _Binary.Add: add,
    _Binary.Subtract: sub,
    _Binary.Multiply: mul,
    _Binary.BinaryAnd: and_,
    _Binary.BinaryOr: or_,
    _Binary.BinaryXor: xor,
    _Binary.BinaryXnor: lambda a, b: not_(xor(a, b)),
    _Binary.Equality: eq,
    _Binary.Inequality: lambda a, b: not_(eq(a, b)),
    _Binary.CaseEquality: compare_case_equality,
    _Binary.CaseInequality: lambda a, b: not_(compare_case_equality(a, b)),
    _Binary.WildcardEquality: match_wildcards,
    _Binary.WildcardInequality: lambda a, b: not_(match_wildcards(a, b)),
    _Binary.LogicalEquivalence: lambda a, b: not_(xor(is_nonzero(a), is_nonzero(b))),
    _Binary.LogicalShiftLeft: shl,
    _Binary.ArithmeticShiftLeft: shl,
    _Binary.LogicalShiftRight: lshr,
}
_SIGNED_BINARY: dict[ast.BinaryOperator, Callable[[Term, Term, bool], Term]] = {
    _Binary.Divide: lambda a, b, signed: arithmetic.divide_terms(a, b, signed, remainder=False),
    _Binary.Mod: lambda a, b, signed: arithmetic.divide_terms(a, b, signed, remainder=True),
    _Binary.LessThan: is_less,
    _Binary.GreaterThan: lambda a, b, signed: is_less(b, a, signed),
    _Binary.LessThanEqual: lambda a, b, signed: not_(is_less(b, a, signed)),
    _Binary.GreaterThanEqual: lambda a, b, signed: not_(is_less(a, b, signed)),
    _Binary.ArithmeticShiftRight: lambda a, b, signed: ashr(a, b) if signed else lshr(a, b),
}


def _is_memory_word(select: ast.ElementSelectExpression) -> bool:
    return type(select.value) is ast.NamedValueExpression and not select.type.isUnpackedArray


class ExpressionLowering(ABC):
    """A subclass supplies the values of variables, and executes calls and assignments."""

    truncates_addresses = False
    """Whether a variable index into an array of 2^n words from 0 has only n bits, as in Yosys."""

    def __init__(self, root: ast.Symbol) -> None:
        self.guards: list[Term] = []
        """The conditions under which the enclosing `?:`, `&&` and `||` evaluate the current operand."""

        self.implicit_operand = FALSE
        """The value that an output connection receives, or the old value in a compound assignment."""

        self.aliases: dict[ast.Symbol, Reference] = {}
        """The `ref` arguments of the current call."""

        self._root = root
        self._constants: dict[ast.Symbol, Term] = {}

    @abstractmethod
    def get_variable(self, symbol: ast.Symbol) -> Variable: ...

    @abstractmethod
    def read_variable(self, variable: Variable, offset: int, width: int) -> Term: ...

    @abstractmethod
    def evaluate_call(self, call: ast.CallExpression, context_width: int | None = None) -> Term:
        """`context_width` is that of an enclosing conversion."""

    @abstractmethod
    def evaluate_side_effect(self, expression: ast.Expression) -> Term:
        """Evaluate an assignment, an increment or a decrement."""

    def evaluate_expression(self, expression: ast.Expression) -> Term:
        handler = self._HANDLERS.get(type(expression))
        if handler is None:
            raise create_unsupported_error(expression)
        try:
            return handler(self, expression)
        except NotIntegralError as error:
            error.location = error.location or expression.sourceRange.start
            if (value := self.evaluate_constant(expression)) is None:
                raise
            return value

    def evaluate_condition(self, expression: ast.Expression) -> Term:
        return is_nonzero(self.evaluate_expression(expression))

    def evaluate_guarded_expression(self, expression: ast.Expression, guard: Term) -> Term:
        self.guards.append(guard)
        try:
            return self.evaluate_expression(expression)
        finally:
            self.guards.pop()

    def evaluate_predicate(self, node: Any) -> Term:
        """`node` is an `if` statement or a `?:` expression."""
        result = TRUE
        for condition in node.conditions:
            if condition.pattern is not None:
                raise create_unsupported_error(node, "pattern matching with `matches` is not supported")
            value = (
                self.evaluate_expression(condition.expr)
                if result is TRUE
                else self.evaluate_guarded_expression(condition.expr, result)
            )
            result = and_(is_nonzero(value), result)
        return result

    def evaluate_integer(self, expression: ast.Expression) -> int:
        term = self.evaluate_expression(expression)
        if term.op is not CONST:
            raise create_unsupported_error(expression, "expected a constant with no x or z bit")
        return to_signed(term.value, term.width) if expression.type.isSigned else int(term.value)

    def evaluate_string(self, expression: ast.Expression) -> str:
        value = expression.eval(ast.EvalContext(self._root)).value
        if not isinstance(value, str):
            raise create_unsupported_error(
                expression, f"expected a constant string expression, got type {expression.type!s:.40}"
            )
        return value

    def evaluate_constant(self, expression: ast.Expression) -> Term | None:
        """Use slang's evaluator, which supports reals and strings. Loop counters are bound as constants."""
        context = ast.EvalContext(self._root, ast.EvalFlags.IsScript)
        context.pushEmptyFrame()

        def bind_variable(reference: ast.NamedValueExpression) -> None:
            symbol = reference.symbol
            if isinstance(symbol, ast.VariableSymbol) and symbol.type.isIntegral:
                term = self._evaluate_name(reference)
                if term.op is CONST:
                    literal = pyslang.SVInt(f"{term.width}'{'s' * symbol.type.isSigned}h{term.value:x}")
                    context.createLocal(symbol, pyslang.ConstantValue(literal))

        expression.visit(lookup_table={ast.ExpressionKind.NamedValue: bind_variable})
        value = expression.eval(context).value
        return convert_integer(value) if isinstance(value, pyslang.SVInt) else None

    def get_reference(self, expression: ast.Expression) -> Reference:
        kind = type(expression)
        if kind is ast.NamedValueExpression or kind is ast.HierarchicalValueExpression:
            return self._get_symbol_reference(expression.symbol)
        if kind is ast.ElementSelectExpression:
            value, selector = expression.value, expression.selector
            reference, data_type = self.get_reference(value), value.type
            bounds = data_type.fixedRange
            index, signed = self.evaluate_expression(selector), selector.type.isSigned
            if self.truncates_addresses and data_type.isUnpackedArray and _is_memory_word(expression):
                index, signed = truncate_address(bounds.left, bounds.right, index, signed)
            reference = reference.select_elements(bounds.left, bounds.right, index, signed)
            return (
                reference.merge_dimensions() if reference.steps and data_type.isUnpackedArray else reference
            )
        if kind is ast.RangeSelectExpression:
            return self._get_range_reference(expression)
        if kind is ast.MemberAccessExpression and isinstance(field := expression.member, ast.FieldSymbol):
            offset = get_field_offset(expression.value.type, field)
            return self.get_reference(expression.value).select_bits(offset, get_width(field.type))
        if kind is ast.MemberAccessExpression:
            raise create_unsupported_error(expression)
        term = self.evaluate_expression(expression)
        return Reference(term, 0, term.width)

    def read_reference(self, reference: Reference, expression: ast.Expression) -> Term:
        source, offset, width, select_steps = reference
        if isinstance(source, Term):
            value = extract(source, offset, width)
        else:
            value = self.read_variable(source, offset, width)
        if not select_steps:
            return value
        # A member of a structure may have an explicit default value.
        is_zero_by_default = type(expression) is not ast.MemberAccessExpression and expression.type.isIntegral
        return read_steps(value, select_steps, expression.type.isFourState or not is_zero_by_default)

    def match_set(self, value: Term, signed: bool, members: Iterable[ast.Expression]) -> Term:
        """Evaluate `value inside {members}`."""
        result = FALSE
        for member in members:
            if isinstance(member, ast.ValueRangeExpression):
                result = or_(result, self._match_range(value, signed, member))
            elif member.type.isUnpackedArray:
                word = split_dimensions(member.type)[1]
                width = max(value.width, get_width(word))
                for element in arithmetic.split_words(self.evaluate_expression(member), get_width(word)):
                    operands = (resize(term, width, signed and word.isSigned) for term in (value, element))
                    result = or_(result, match_wildcards(*operands))
            else:
                result = or_(result, match_wildcards(value, self.evaluate_expression(member)))
        return result

    def _match_range(self, value: Term, signed: bool, bounds: ast.ValueRangeExpression) -> Term:
        if bounds.syntax is not None and bounds.syntax.op.rawText != ":":
            raise create_unsupported_error(
                bounds, f"a range with a tolerance is not supported: {bounds.syntax.op.rawText}"
            )
        result = TRUE
        for bound, is_lower in ((bounds.left, True), (bounds.right, False)):
            operand = bound
            while isinstance(operand, ast.ConversionExpression):
                operand = operand.operand
            if not operand.type.isUnbounded:
                limit = self.evaluate_expression(bound)
                is_outside = is_less(value, limit, signed) if is_lower else is_less(limit, value, signed)
                result = and_(result, not_(is_outside))
        return result

    def _get_symbol_reference(self, symbol: ast.Symbol) -> Reference:
        kind = type(symbol)
        if kind is ast.ModportPortSymbol:
            if symbol.internalSymbol is None:
                return self.get_reference(symbol.explicitConnection)
            return self._get_symbol_reference(symbol.internalSymbol)
        if self.aliases and symbol in self.aliases:
            return self.aliases[symbol]
        source = self._get_constant(symbol) if kind in _CONSTANT_SYMBOLS else self.get_variable(symbol)
        return Reference(source, 0, source.width)

    def _get_range_reference(self, select: ast.RangeSelectExpression) -> Reference:
        value, left, kind = select.value, select.left, select.selectionKind
        reference, bounds = self.get_reference(value), value.type.fixedRange
        element_count = self.evaluate_integer(select.right)
        if kind is _SIMPLE_RANGE:
            left_index = self.evaluate_integer(left)
            index, signed, element_count = (
                const(min(element_count, left_index), 64),
                True,
                abs(element_count - left_index) + 1,
            )
        else:
            index, signed = self.evaluate_expression(left), left.type.isSigned
        return reference.select_elements(
            bounds.left, bounds.right, index, signed, element_count, kind is _INDEXED_DOWN
        )

    def _get_constant(self, symbol: ast.Symbol) -> Term:
        term = self._constants.get(symbol)
        if term is None:
            term = convert_constant(symbol.value)
            if term.op is CONST:
                self._constants[symbol] = term
        return term

    def _evaluate_name(self, expression: ast.NamedValueExpression) -> Term:
        symbol = expression.symbol
        kind = type(symbol)
        if kind in _CONSTANT_SYMBOLS:
            return self._get_constant(symbol)
        if kind is ast.ModportPortSymbol or self.aliases:
            return self._evaluate_select(expression)
        variable = self.get_variable(symbol)
        return self.read_variable(variable, 0, variable.width)

    def _evaluate_select(self, expression: ast.Expression) -> Term:
        return self.read_reference(self.get_reference(expression), expression)

    def _evaluate_conversion(self, conversion: ast.ConversionExpression) -> Term:
        operand, data_type = conversion.operand, conversion.type
        width = get_width(data_type)
        value = (
            self.evaluate_call(operand, width)
            if type(operand) is ast.CallExpression
            else self.evaluate_expression(operand)
        )
        if value.op is not CONST and not data_type.isFourState and operand.type.isFourState:
            value = convert_to_two_state(value)
        if width <= value.width:
            return extract(value, 0, width)
        kind = conversion.conversionKind
        if kind is _STREAMING:
            return concat((const(0, width - value.width), value))
        return resize(value, width, (data_type if kind is _PROPAGATED else operand.type).isSigned)

    def _evaluate_unary(self, expression: ast.UnaryExpression) -> Term:
        if operator := _UNARY.get(expression.op):
            return drive_result(operator(self.evaluate_expression(expression.operand)))
        return self.evaluate_side_effect(expression)

    def _evaluate_binary(self, expression: ast.BinaryExpression) -> Term:
        op, left = expression.op, expression.left
        a = self.evaluate_expression(left)
        if op is _LOGICAL_AND:
            a = is_nonzero(a)
            return (
                a
                if a is FALSE
                else drive_result(and_(a, is_nonzero(self.evaluate_guarded_expression(expression.right, a))))
            )
        if op is _LOGICAL_OR or op is _IMPLICATION:
            a = is_nonzero(a) if op is _LOGICAL_OR else not_(is_nonzero(a))
            return (
                a
                if a is TRUE
                else drive_result(
                    or_(a, is_nonzero(self.evaluate_guarded_expression(expression.right, not_(a))))
                )
            )
        b = self.evaluate_expression(expression.right)
        if operator := _BINARY.get(op):
            return operator(a, b) if operator is shl or operator is lshr else drive_result(operator(a, b))
        if op is _Binary.Power:
            return arithmetic.compute_power(a, b, left.type.isSigned, expression.right.type.isSigned)
        return _SIGNED_BINARY[op](a, b, left.type.isSigned)

    def _evaluate_conditional(self, expression: ast.ConditionalExpression) -> Term:
        condition = self.evaluate_predicate(expression)
        if condition.op is CONST:
            return self.evaluate_expression(expression.left if condition.value else expression.right)
        a = self.evaluate_guarded_expression(expression.left, condition)
        return ite(condition, a, self.evaluate_guarded_expression(expression.right, not_(condition)))

    def _concatenate_operands(self, operands: Iterable[ast.Expression]) -> Term:
        return concat([self.evaluate_expression(operand) for operand in operands][::-1])

    def _evaluate_concatenation(self, expression: ast.ConcatenationExpression) -> Term:
        get_width(expression.type)
        return self._concatenate_operands(expression.operands)

    def _evaluate_replication(self, expression: ast.ReplicationExpression) -> Term:
        repeat_count = self.evaluate_integer(expression.count)
        return (
            replicate(self.evaluate_expression(expression.concat), repeat_count)
            if repeat_count
            else const(0, 0)
        )

    def _evaluate_pattern(self, pattern: ast.AssignmentPatternExpressionBase) -> Term:
        width, value = get_width(pattern.type), self._concatenate_operands(pattern.elements)
        return replicate(value, width // value.width)

    def _evaluate_stream(self, expression: ast.StreamingConcatenationExpression) -> Term:
        return arithmetic.reverse_slices(
            self._concatenate_operands(get_streams(expression)), expression.sliceSize
        )

    def _evaluate_inside(self, expression: ast.InsideExpression) -> Term:
        left = expression.left
        return self.match_set(self.evaluate_expression(left), left.type.isSigned, expression.rangeList)

    def _evaluate_let(self, expression: ast.AssertionInstanceExpression) -> Term:
        if not isinstance(expression.symbol, ast.LetDeclSymbol):
            raise create_unsupported_error(
                expression, f"sequences and properties are not supported: {expression.symbol.name!r:.40}"
            )
        return self.evaluate_expression(expression.body.expr)

    def _reject_real_value(self, expression: ast.Expression) -> Term:
        raise NotIntegralError("real values are supported only in constant expressions")

    _HANDLERS: ClassVar[dict[type, Callable[[Any, Any], Term]]] = {
        ast.IntegerLiteral: lambda self, literal: convert_integer(literal.value),
        ast.UnbasedUnsizedIntegerLiteral: lambda self, literal: convert_integer(literal.value),
        ast.StringLiteral: lambda self, literal: convert_constant(literal.intValue),
        ast.RealLiteral: _reject_real_value,
        ast.TimeLiteral: _reject_real_value,
        ast.TypeReferenceExpression: _reject_real_value,
        ast.NamedValueExpression: _evaluate_name,
        ast.HierarchicalValueExpression: _evaluate_name,
        ast.ElementSelectExpression: _evaluate_select,
        ast.RangeSelectExpression: _evaluate_select,
        ast.MemberAccessExpression: _evaluate_select,
        ast.ConversionExpression: _evaluate_conversion,
        ast.UnaryExpression: _evaluate_unary,
        ast.BinaryExpression: _evaluate_binary,
        ast.ConditionalExpression: _evaluate_conditional,
        ast.ConcatenationExpression: _evaluate_concatenation,
        ast.ReplicationExpression: _evaluate_replication,
        ast.SimpleAssignmentPatternExpression: _evaluate_pattern,
        ast.StructuredAssignmentPatternExpression: _evaluate_pattern,
        ast.ReplicatedAssignmentPatternExpression: _evaluate_pattern,
        ast.StreamingConcatenationExpression: _evaluate_stream,
        ast.InsideExpression: _evaluate_inside,
        ast.AssertionInstanceExpression: _evaluate_let,
        ast.MinTypMaxExpression: lambda self, expression: self.evaluate_expression(expression.selected),
        ast.EmptyArgumentExpression: lambda self, _: self.implicit_operand,
        ast.LValueReferenceExpression: lambda self, _: self.implicit_operand,
        ast.CallExpression: lambda self, call: self.evaluate_call(call),
        ast.AssignmentExpression: lambda self, assignment: self.evaluate_side_effect(assignment),
    }


_CONSTANT_SYMBOLS = {ast.ParameterSymbol, ast.EnumValueSymbol, ast.SpecparamSymbol}


def convert_to_two_state(value: Term) -> Term:
    """An x or z literal becomes 0. Any other unknown bit stays free, as it is in hardware."""
    literals = get_literal_mask(value, X_OR_Z)
    return mark_known(and_(value, const(~literals, value.width)))


def get_streams(expression: ast.StreamingConcatenationExpression) -> list[ast.Expression]:
    if any(stream.withExpr is not None for stream in expression.streams):
        raise create_unsupported_error(expression, "`with` in a streaming concatenation is not supported")
    return [stream.operand for stream in expression.streams]
