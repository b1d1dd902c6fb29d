"""Reads and assignments of variables within one process."""

from abc import ABC
from collections.abc import Callable

from pyslang import ast

from portfolio.frontends.systemverilog import arithmetic
from portfolio.frontends.systemverilog.datatypes import get_width, split_dimensions
from portfolio.frontends.systemverilog.effects import has_effects, is_subroutine_local
from portfolio.frontends.systemverilog.errors import NotIntegralError, SourceError, create_unsupported_error
from portfolio.frontends.systemverilog.expressions import ExpressionLowering, get_streams
from portfolio.frontends.systemverilog.netlist import (
    CLOCKED,
    COMBINATIONAL,
    Netlist,
    Process,
    Signal,
    Variable,
)
from portfolio.frontends.systemverilog.reads import ReadLog
from portfolio.frontends.systemverilog.selects import Reference, write_steps
from portfolio.frontends.systemverilog.store import Store, Target
from portfolio.wordlevel.operators import CONST
from portfolio.wordlevel.terms import FALSE, TRUE, Term, add, and_, const, extract, not_, sub

_MAX_UNSPLIT_BITS, _CELL_BITS = 256, 64
"""A wider vector is tracked in cells, so that assigning each of its bits takes linear time."""

_Unary = ast.UnaryOperator
_AGGREGATES = (
    ast.ConcatenationExpression,
    ast.StreamingConcatenationExpression,
    ast.SimpleAssignmentPatternExpression,
)


def create_variable(symbol: ast.ValueSymbol) -> Variable:
    data_type, location = symbol.type, symbol.location
    is_array = not data_type.isIntegral and data_type.isUnpackedArray
    width = get_width(data_type, location)
    if is_array:
        cell_width = get_width(split_dimensions(data_type)[1])
    else:
        cell_width = width if width <= _MAX_UNSPLIT_BITS else _CELL_BITS
    variable = Variable((symbol.name,), width, cell_width, location)
    variable.data_type, variable.is_array = data_type, is_array
    return variable


class AssignmentLowering(ExpressionLowering, ABC):
    def __init__(self, root: ast.Symbol, netlist: Netlist) -> None:
        super().__init__(root)
        self.netlist = netlist
        self.locals: dict[ast.Symbol, Variable] = {}
        self.loop_counters: list[Variable] = []
        self.call_depth = 0
        self.is_sampling = False
        """Whether reads return the values from before the process ran, as the operand of `$past` does."""

        self.begin_process(Process(COMBINATIONAL, (), None))

    def begin_process(self, process: Process) -> None:
        self.process, self.store, self.reads = process, Store(), ReadLog()
        self.blocking: dict[Variable, Target] = {}
        self.nonblocking: dict[Variable, Target] = {}

    def get_variable(self, symbol: ast.Symbol) -> Variable:
        if self.locals and (variable := self.locals.get(symbol)):
            return variable
        variable = self.netlist.variables.get(symbol)
        if variable is None:
            if type(symbol) not in (ast.VariableSymbol, ast.NetSymbol):
                raise SourceError(f"a reference to {symbol.name} is not supported")
            if (
                type(symbol) is ast.VariableSymbol
                and symbol.initializer is None
                and is_subroutine_local(symbol)
            ):
                raise SourceError(
                    f"{symbol.name} is local to a subroutine, and cannot be referenced outside it"
                )
            variable = self.netlist.variables[symbol] = self._merge_redeclaration(symbol) or create_variable(
                symbol
            )
            variable.is_procedural |= type(symbol) is ast.VariableSymbol
            self.netlist.undeclared.append(symbol)
        return variable

    def _merge_redeclaration(self, symbol: ast.ValueSymbol) -> Variable | None:
        """Merge two equivalent declarations of a name into one signal with the attributes of both."""
        if self.netlist.redeclared is None:
            return None
        declaration = symbol.parentScope.find(symbol.name)
        if declaration is symbol or type(declaration) not in (ast.NetSymbol, ast.VariableSymbol):
            return None
        if not declaration.type.isEquivalent(symbol.type) or (declaration.initializer and symbol.initializer):
            return None
        self.netlist.redeclared.append(symbol.location)
        return self.get_variable(declaration)

    def declare_local(self, symbol: ast.ValueSymbol, value: Term) -> Variable:
        variable = self.locals[symbol] = create_variable(symbol)
        variable.is_automatic = True
        self.blocking[variable] = Target(variable, value)
        return variable

    def release_locals(self, retained_count: int = 0) -> None:
        """End the lifetime of all but the first `retained_count` local variables."""
        while len(self.locals) > retained_count:
            self.blocking.pop(self.locals.popitem()[1]).is_released = True

    def read_variable(self, variable: Variable, offset: int, width: int) -> Term:
        target = self.blocking.get(variable)
        if target is None or (
            self.is_sampling and not (variable.is_automatic or variable in self.loop_counters)
        ):
            value = extract(variable.term, offset, width)
        else:
            value = self.store.read_bits(target, offset, width)
            if value.op is CONST or variable.is_automatic:
                return value
        self.reads.record_read(variable, offset, value, not self.call_depth)
        return value

    def get_target(self, variable: Variable, is_nonblocking: bool) -> Target:
        targets = self.nonblocking if is_nonblocking else self.blocking
        target = targets.get(variable)
        if target is None:
            if self.process.kind is CLOCKED and not is_nonblocking:
                target = Target(variable, variable.term)
            else:
                hold = Signal(variable.name, variable.width, variable.location)
                target = Target(variable, hold.term, hold)
            targets[variable] = target
        return target

    def run_guarded_action(self, action: Callable[[], Term]) -> Term:
        """Run an action with side effects under the guards of the enclosing `?:`, `&&` and `||`."""
        condition, guards, store = TRUE, self.guards, self.store
        for guard in guards:
            condition = and_(condition, guard)
        self.guards, path, trail_mark = [], store.path, len(store.trail)
        store.path = and_(path, condition)
        try:
            value = action()
        finally:
            self.guards = guards
        if condition is not TRUE:
            taken_arm = store.close_arm(trail_mark, condition, condition)
            store.join_arms(
                [
                    taken_arm,
                    taken_arm._replace(condition=TRUE, exclusive_condition=not_(condition), changes={}),
                ]
            )
        store.path = path
        return value

    def evaluate_side_effect(self, expression: ast.Expression) -> Term:
        return self.run_guarded_action(lambda: self.execute_side_effect(expression))

    def execute_side_effect(self, expression: ast.Expression) -> Term:
        if type(expression) is ast.UnaryExpression:
            op, operand = expression.op, expression.operand
            reference = self.get_reference(operand)
            old_value = self.read_reference(reference, operand)
            new_value = (add if op is _Unary.Postincrement or op is _Unary.Preincrement else sub)(
                old_value, const(1, old_value.width)
            )
            self.write_reference(reference, new_value, False, operand)
            return new_value if op is _Unary.Preincrement or op is _Unary.Predecrement else old_value
        left, is_nonblocking = expression.left, expression.isNonBlocking
        if (timing := expression.timingControl) is not None and not (
            isinstance(timing, ast.DelayControl) and (is_nonblocking or self.process.kind is COMBINATIONAL)
        ):
            raise create_unsupported_error(
                expression, "delays and events within an assignment are not supported"
            )
        if timing is not None and self.process.kind not in (CLOCKED, COMBINATIONAL):
            raise create_unsupported_error(expression, "delays are not supported in an initial block")
        if type(left) in _AGGREGATES:
            if expression.isCompound:
                self.implicit_operand = self.evaluate_expression(left)
            value = self.evaluate_expression(expression.right)
            self.assign_value(left, value, is_nonblocking)
            return value
        try:
            reference = self.get_reference(left)
        except NotIntegralError:
            # Every read of a real or a string variable is rejected, so its value is unused.
            if left.type.isIntegral or has_effects(expression.right) or has_effects(left):
                raise
            return FALSE
        if (
            isinstance(reference.source, Variable)
            and self.process.kind is COMBINATIONAL
            and not is_nonblocking
        ):
            self._check_read_order(self.get_target(reference.source, False), reference, None, left)
        if expression.isCompound:
            self.implicit_operand = self.read_reference(reference, left)
        value = self.evaluate_expression(expression.right)
        self.write_reference(reference, value, is_nonblocking, left)
        return value

    def assign_value(self, left: ast.Expression, value: Term, is_nonblocking: bool = False) -> None:
        for reference, data in self.split_assignment(left, value):
            self.write_reference(reference, data, is_nonblocking, left)

    def split_assignment(self, left: ast.Expression, value: Term) -> list[tuple[Reference, Term]]:
        """Return each part of a left-hand side with its part of `value`."""
        kind = type(left)
        if kind not in _AGGREGATES:
            return [(self.get_reference(left), value)]
        if kind is ast.StreamingConcatenationExpression:
            operands, width = get_streams(left), left.bitstreamWidth
            value = arithmetic.reverse_slices(
                extract(value, value.width - width, width), left.sliceSize, True
            )
        else:
            operands = left.operands if kind is ast.ConcatenationExpression else left.elements
        parts, offset = [], value.width
        for operand in operands:
            if type(operand) is ast.AssignmentExpression:
                offset -= (width := value.width // len(operands) if left.type.isArray else 0)
                if not width:
                    raise create_unsupported_error(
                        left, "a structure pattern is not a valid assignment target"
                    )
                parts += self.split_assignment(*self.convert_output(operand, extract(value, offset, width)))
                continue
            is_stream = type(operand) is ast.StreamingConcatenationExpression
            offset -= (width := operand.bitstreamWidth if is_stream else get_width(operand.type))
            parts += self.split_assignment(operand, extract(value, offset, width))
        return parts

    def convert_output(
        self, connection: ast.AssignmentExpression, value: Term
    ) -> tuple[ast.Expression, Term]:
        """Return the target of an output port or argument, and `value` converted to its type."""
        self.implicit_operand = value
        return connection.left, self.evaluate_expression(connection.right)

    def write_reference(
        self, reference: Reference, data: Term, is_nonblocking: bool, left: ast.Expression
    ) -> None:
        variable, offset, width, select_steps = reference
        if not isinstance(variable, Variable):
            raise create_unsupported_error(
                left, f"this expression is not a valid assignment target: {type(left).__name__}"
            )
        target = self.get_target(variable, is_nonblocking)
        if select_steps:
            if any(step.is_valid is FALSE for step in select_steps):
                return
            data = write_steps(self.store.read_bits(target, offset, width), data, select_steps)
        if self.process.kind is COMBINATIONAL and not is_nonblocking:
            self._check_read_order(target, reference, None if select_steps else data, left)
        target.ranges.add((offset, width))
        self.store.write_bits(target, offset, data)

    def _check_read_order(
        self, target: Target, reference: Reference, data: Term | None, left: ast.Expression
    ) -> None:
        if self.reads.is_stale(target, reference.offset, reference.width, data):
            raise SourceError(
                f"{target.variable.name} is read before it is assigned in a combinational block "
                "(simulation/synthesis mismatch)",
                left.sourceRange.start,
            )
