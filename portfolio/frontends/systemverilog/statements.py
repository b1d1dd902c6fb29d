"""Symbolic execution of procedural statements. Loops are unrolled, and calls are inlined."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count, product
from typing import Any, ClassVar, NamedTuple

from pyslang import ast

from portfolio.frontends.systemverilog import arithmetic
from portfolio.frontends.systemverilog.assignments import AssignmentLowering
from portfolio.frontends.systemverilog.datatypes import create_default, get_literal_mask, get_width
from portfolio.frontends.systemverilog.effects import has_effects
from portfolio.frontends.systemverilog.errors import NotIntegralError, SourceError, create_unsupported_error
from portfolio.frontends.systemverilog.expressions import X_OR_Z, compare_case_equality
from portfolio.frontends.systemverilog.fill_loops import finish_fill_loop
from portfolio.frontends.systemverilog.netlist import COMBINATIONAL, HIGH_Z, Netlist, create_undefined
from portfolio.frontends.systemverilog.store import Arm
from portfolio.frontends.systemverilog.unknowns import match_pattern
from portfolio.wordlevel.bounds import get_bounds
from portfolio.wordlevel.operators import CONST
from portfolio.wordlevel.terms import (
    FALSE,
    TRUE,
    Term,
    and_,
    const,
    eq,
    get_constant_bits,
    mark_known,
    not_,
    or_,
    resize,
)

MAX_ITERATIONS = 1 << 20
MAX_CONDITIONAL_ITERATIONS = 1 << 13
MAX_CALL_DEPTH = 1 << 10

_FILL_LOOP_ITERATIONS = 1 << 10
"""A loop that is still running after this many may be filling a memory."""

_BREAK, _CONTINUE, _RETURN = "break", "continue", "return"
_Case = ast.CaseStatementCondition
_AUTOMATIC = ast.VariableLifetime.Automatic
_Direction = ast.ArgumentDirection

Action = Callable[[], object]


class JumpScope(NamedTuple):
    labels: tuple[object, ...]
    mark: int
    path: Term
    pending_count: int
    exits: list[Arm]


class StatementLowering(AssignmentLowering, ABC):
    def __init__(self, root: ast.Symbol, netlist: Netlist) -> None:
        super().__init__(root, netlist)
        self.block_names: list[str] = []
        self.caller_path = TRUE
        """When the current call happens. The store's path is relative to the call."""

        self._subroutines: list[ast.SubroutineSymbol] = []
        self._scopes: list[JumpScope] = []
        self._pending_count = 0
        """The jumps that have been taken, and whose scope has not ended."""

    @abstractmethod
    def execute_assertion(self, statement: ast.Statement) -> None: ...

    def execute_statement(self, statement: ast.Statement) -> None:
        handler = self._STATEMENTS.get(type(statement))
        if handler is None:
            raise create_unsupported_error(statement)
        handler(self, statement)

    def execute_branches(self, branches: Iterable[tuple[Callable[[], Term], Action]]) -> None:
        """Run the first action whose condition holds, if any."""
        store, unmatched, arms = self.store, TRUE, list[Arm]()
        path, pending_count = store.path, self._pending_count
        for get_condition, action in branches:
            self.guards.append(unmatched)
            condition = get_condition()
            self.guards.pop()
            if condition is FALSE:
                continue
            if condition is TRUE and not arms:
                action()
                return
            exclusive, trail_mark = and_(unmatched, condition), len(store.trail)
            store.path = and_(path, exclusive)
            action()
            arms.append(store.close_arm(trail_mark, condition, exclusive))
            store.path = path
            if condition is TRUE:
                break
            unmatched = and_(unmatched, not_(condition))
        else:
            arms.append(
                Arm(
                    TRUE,
                    unmatched,
                    {},
                    path if pending_count == self._pending_count else and_(path, unmatched),
                )
            )
        store.join_arms(arms, path if pending_count == self._pending_count else None)

    def call_subroutine(self, call: ast.CallExpression) -> Term:
        subroutine = call.subroutine
        result = subroutine.returnValVar
        if subroutine.flags & ast.MethodFlags.DPIImport or call.thisClass is not None:
            raise create_unsupported_error(call, f"a call of {subroutine.name} is not supported")
        is_static = subroutine.defaultLifetime is not _AUTOMATIC
        if len(self._subroutines) >= MAX_CALL_DEPTH or (is_static and subroutine in self._subroutines):
            cause = (
                "is recursive but not automatic"
                if is_static
                else f"exceeds the maximum call depth of {MAX_CALL_DEPTH}"
            )
            raise create_unsupported_error(call, f"{subroutine.name} {cause}")
        has_result = result is not None and not result.type.isVoid
        values = {result: self._create_local_default(result)} if has_result else {}
        aliases, outputs = {}, []
        for formal, actual in zip(subroutine.arguments, call.arguments, strict=True):
            direction = formal.direction
            if direction is _Direction.In and formal.type.isString and not has_effects(actual):
                continue  # A message string. Any use outside a system task is rejected.
            if direction is _Direction.In:
                values[formal] = self.evaluate_expression(actual)
            elif direction is _Direction.Ref:
                aliases[formal] = self.get_reference(actual)
            else:
                outputs.append((formal, actual))
                values[formal] = self._create_local_default(formal)
                if direction is _Direction.InOut:
                    old_value = self.evaluate_expression(actual.left)
                    values[formal] = resize(old_value, values[formal].width, actual.left.type.isSigned)
        return self.run_guarded_action(lambda: self._inline_call(subroutine, values, aliases, outputs))

    def _inline_call(self, subroutine: ast.SubroutineSymbol, values: Any, aliases: Any, outputs: Any) -> Term:
        store = self.store
        caller_state = self.locals, self.aliases, self.caller_path, store.path, self._scopes
        self.locals, self.aliases, self._scopes = {}, aliases, []
        self.caller_path, store.path = and_(self.caller_path, store.path), TRUE
        self._subroutines.append(subroutine)
        self.call_depth += 1
        variables = {symbol: self.declare_local(symbol, value) for symbol, value in values.items()}
        scope = self._open_scope(_RETURN, subroutine)
        try:
            self.execute_statement(subroutine.body)
        except NotIntegralError as error:
            # Execution cannot resume, so no enclosing expression may treat this as a constant.
            raise SourceError(str(error), error.location) from None
        self._close_scope(scope)
        results = {
            symbol: self.read_variable(variable, 0, variable.width) for symbol, variable in variables.items()
        }
        self.release_locals()
        self.call_depth -= 1
        self._subroutines.pop()
        self.locals, self.aliases, self.caller_path, store.path, self._scopes = caller_state
        for formal, actual in outputs:
            self.assign_value(*self.convert_output(actual, results[formal]))
        return results.get(subroutine.returnValVar, FALSE)

    def _create_local_default(self, symbol: ast.VariableSymbol) -> Term:
        """A static variable of a subroutine retains its value between calls, so it is unconstrained."""
        if symbol.lifetime is _AUTOMATIC:
            return create_default(symbol.type)
        value = create_undefined(get_width(symbol.type))
        return value if symbol.type.isFourState else mark_known(value)

    def _open_scope(self, *labels: object) -> JumpScope:
        scope = JumpScope(labels, len(self.store.trail), self.store.path, self._pending_count, [])
        self._scopes.append(scope)
        return scope

    def _close_scope(self, scope: JumpScope) -> None:
        self._scopes.pop()
        if scope.exits:
            store = self.store
            self._pending_count -= len(scope.exits)
            arms = [*scope.exits, store.close_arm(scope.mark, store.path, store.path)]
            store.join_arms(arms, scope.path if scope.pending_count == self._pending_count else None)

    def _execute_jump(self, label: object, statement: ast.Statement) -> None:
        store = self.store
        for scope in reversed(self._scopes):
            if any(label is candidate for candidate in scope.labels):
                scope.exits.append(Arm(store.path, store.path, store.get_changes(scope.mark), store.path))
                self._pending_count += 1
                store.path = FALSE
                return
        raise create_unsupported_error(
            statement, "`disable` is supported only for an enclosing block or task"
        )

    def _execute_list(self, statement: ast.StatementList) -> None:
        for child in statement.list:
            if self.store.path is FALSE:
                break
            self.execute_statement(child)

    def _execute_block(self, block: ast.BlockStatement) -> None:
        if block.blockKind is not ast.StatementBlockKind.Sequential:
            raise create_unsupported_error(block, "`fork` is not supported")
        symbol = block.blockSymbol
        if symbol is None:
            self.execute_statement(block.body)
            return
        local_count, scope = len(self.locals), self._open_scope(symbol)
        self.block_names.append(symbol.name)
        self.execute_statement(block.body)
        self.block_names.pop()
        self.release_locals(local_count)
        self._close_scope(scope)

    def _execute_expression(self, statement: ast.ExpressionStatement) -> None:
        expression = statement.expr
        if type(expression) is ast.ConversionExpression:
            expression = expression.operand
        if type(expression) is ast.CallExpression:
            self.evaluate_call(expression)
        else:
            self.execute_side_effect(expression)

    def _execute_declaration(self, statement: ast.VariableDeclStatement) -> None:
        symbol = statement.symbol
        initializer = symbol.initializer
        if symbol.lifetime is _AUTOMATIC or (self._subroutines and initializer is None):
            value = (
                self._create_local_default(symbol)
                if initializer is None
                else self.evaluate_expression(initializer)
            )
            self.declare_local(symbol, value)

    def _execute_return(self, statement: ast.ReturnStatement) -> None:
        if statement.expr is not None:
            value = self.evaluate_expression(statement.expr)
            self.store.write_bits(self.blocking[self.locals[self._subroutines[-1].returnValVar]], 0, value)
        self._execute_jump(_RETURN, statement)

    def _execute_timed_statement(self, statement: ast.TimedStatement) -> None:
        if self.process.kind is not COMBINATIONAL or not isinstance(statement.timing, ast.DelayControl):
            raise create_unsupported_error(
                statement, "delays and event controls within a block are not supported"
            )
        self.execute_statement(statement.stmt)

    def _execute_conditional(self, statement: ast.ConditionalStatement) -> None:
        def list_branches(node: Any) -> Iterator[tuple[Callable[[], Term], Action]]:
            while type(node) is ast.ConditionalStatement:
                yield (
                    lambda: self.evaluate_predicate(node),  # noqa: B023
                    lambda: self.execute_statement(node.ifTrue),  # noqa: B023
                )
                node = node.ifFalse
            if node is not None:
                yield lambda: TRUE, lambda: self.execute_statement(node)

        self.execute_branches(list_branches(statement))

    def _execute_case(self, statement: ast.CaseStatement) -> None:
        """The first item that matches is taken, regardless of `unique`, `priority` and attributes."""
        if statement.expr.type.isString:
            self._execute_string_case(statement)
            return
        selector, kind, default = (
            self.evaluate_expression(statement.expr),
            statement.condition,
            statement.defaultCase,
        )
        wildcards = {_Case.WildcardJustZ: (HIGH_Z,), _Case.WildcardXOrZ: X_OR_Z}.get(kind)
        items, patterns = statement.items, list[tuple[int, int]]()

        def match_item(item: Any) -> Term:
            if kind is _Case.Inside:
                return self.match_set(selector, statement.expr.type.isSigned, item.expressions)
            condition = FALSE
            for expression in item.expressions:
                value = self.evaluate_guarded_expression(expression, not_(condition))
                wildcard_mask = (
                    get_literal_mask(value, wildcards) | get_literal_mask(selector, wildcards)
                    if wildcards
                    else 0
                )
                bits, constant_mask = (
                    (value.value, full_mask) if value.op is CONST else get_constant_bits(value)
                )
                if constant_mask | wildcard_mask == full_mask:
                    patterns.append((bits, constant_mask & ~wildcard_mask))
                if get_literal_mask(value, X_OR_Z) & ~wildcard_mask:
                    match = arithmetic.match_masked_bits(
                        selector, value, wildcard_mask, compare_case_equality
                    )
                else:
                    match = arithmetic.match_masked_bits(selector, value, wildcard_mask, compare)
                condition = or_(condition, match)
            # A full case infers no latch.
            if (
                item is items[-1]
                and type(default) in (type(None), ast.EmptyStatement)
                and _is_full_case(selector, patterns)
            ):
                return TRUE
            return condition

        def list_branches() -> Iterator[tuple[Callable[[], Term], Action]]:
            for item in items:
                yield lambda: match_item(item), lambda: self.execute_statement(item.stmt)  # noqa: B023
            if default is not None:
                yield lambda: TRUE, lambda: self.execute_statement(default)

        full_mask, compare = (
            (1 << selector.width) - 1,
            partial(match_pattern, ops=wildcards) if wildcards else eq,
        )
        self.execute_branches(list_branches())

    def _execute_string_case(self, statement: ast.CaseStatement) -> None:
        selector = self.evaluate_string(statement.expr)
        matching = (
            item.stmt for item in statement.items if selector in map(self.evaluate_string, item.expressions)
        )
        if (selected_body := next(matching, statement.defaultCase)) is not None:
            self.execute_statement(selected_body)

    def _run_loop(self, loop: ast.Statement, conditions: Iterator[Term]) -> None:
        """Advancing `conditions` runs the loop's step and its test."""
        store, body, scope = self.store, loop.body, self._open_scope(_BREAK)
        for iteration, condition in enumerate(conditions):
            if condition is not TRUE:
                low, high = get_bounds(condition)
                if not high:
                    break
                if not low:
                    path, store.path = store.path, and_(store.path, not_(condition))
                    self._execute_jump(_BREAK, loop)
                    store.path = and_(path, condition)
            pending_count = self._pending_count - scope.pending_count
            if iteration >= MAX_ITERATIONS or pending_count > MAX_CONDITIONAL_ITERATIONS:
                limit = MAX_CONDITIONAL_ITERATIONS if pending_count else MAX_ITERATIONS
                raise create_unsupported_error(
                    loop,
                    f"the loop may not end within the unrolling limit of {limit:,} iterations",
                )
            if pending_count:
                store.compact_trail(scope.mark)
            continue_scope = self._open_scope(_CONTINUE)
            self.execute_statement(body)
            self._close_scope(continue_scope)
            if store.path is FALSE:
                break
        self._close_scope(scope)

    def _execute_for(self, loop: ast.ForLoopStatement) -> None:
        stop_expression, step_expressions, counter_count = (
            loop.stopExpr,
            list(loop.steps),
            len(self.loop_counters),
        )
        for initializer in loop.initializers:
            self.evaluate_expression(initializer)
            if (
                type(initializer) is ast.AssignmentExpression
                and type(initializer.left) is ast.NamedValueExpression
            ):
                self.loop_counters.append(self.get_variable(initializer.left.symbol))

        def generate_conditions() -> Iterator[Term]:
            for iteration in count():
                if iteration == _FILL_LOOP_ITERATIONS:
                    finish_fill_loop(self, loop, MAX_ITERATIONS)
                yield TRUE if stop_expression is None else self.evaluate_condition(stop_expression)
                for step in step_expressions:
                    self.evaluate_expression(step)

        self._run_loop(loop, generate_conditions())
        del self.loop_counters[counter_count:]

    def _execute_foreach(self, loop: ast.ForeachLoopStatement) -> None:
        dimensions = [dimension for dimension in loop.loopDims if dimension.loopVar is not None]
        if any(dimension.range is None for dimension in dimensions):
            raise create_unsupported_error(loop, "`foreach` is supported only over arrays of fixed size")
        local_count = len(self.locals)
        counters = [
            self.blocking[self.declare_local(dimension.loopVar, const(0, 32))] for dimension in dimensions
        ]
        bounds = [(dimension.range.left, dimension.range.right) for dimension in dimensions]
        ranges = [
            range(left, right + 1) if left <= right else range(left, right - 1, -1) for left, right in bounds
        ]

        def generate_conditions() -> Iterator[Term]:
            for indices in product(*ranges):
                for counter, index in zip(counters, indices, strict=True):
                    counter.base = const(index, 32)
                yield TRUE

        self._run_loop(loop, generate_conditions())
        self.release_locals(local_count)

    def _execute_repeat(self, loop: ast.RepeatLoopStatement) -> None:
        repeat_count, signed = self.evaluate_expression(loop.count), loop.count.type.isSigned
        repeat_count = resize(repeat_count, repeat_count.width + 1, signed)
        self._run_loop(
            loop,
            (arithmetic.is_less(const(index, repeat_count.width), repeat_count, True) for index in count()),
        )

    def _execute_while(self, loop: ast.WhileLoopStatement) -> None:
        tests_first = type(loop) is ast.WhileLoopStatement
        self._run_loop(
            loop, (self.evaluate_condition(loop.cond) if index or tests_first else TRUE for index in count())
        )

    _STATEMENTS: ClassVar[dict[type, Callable[[Any, Any], None]]] = {
        ast.EmptyStatement: lambda self, _: None,
        ast.StatementList: _execute_list,
        ast.BlockStatement: _execute_block,
        ast.ExpressionStatement: _execute_expression,
        ast.VariableDeclStatement: _execute_declaration,
        ast.TimedStatement: _execute_timed_statement,
        ast.ConditionalStatement: _execute_conditional,
        ast.CaseStatement: _execute_case,
        ast.ForLoopStatement: _execute_for,
        ast.ForeachLoopStatement: _execute_foreach,
        ast.RepeatLoopStatement: _execute_repeat,
        ast.WhileLoopStatement: _execute_while,
        ast.DoWhileLoopStatement: _execute_while,
        ast.ForeverLoopStatement: lambda self, loop: self._run_loop(loop, (TRUE for _ in count())),
        ast.ReturnStatement: _execute_return,
        ast.BreakStatement: lambda self, statement: self._execute_jump(_BREAK, statement),
        ast.ContinueStatement: lambda self, statement: self._execute_jump(_CONTINUE, statement),
        ast.DisableStatement: lambda self, statement: self._execute_jump(statement.target.symbol, statement),
        ast.ImmediateAssertionStatement: lambda self, statement: self.execute_assertion(statement),
        ast.ConcurrentAssertionStatement: lambda self, statement: self.execute_assertion(statement),
    }


def _is_full_case(selector: Term, patterns: list[tuple[int, int]]) -> bool:
    """Return whether the patterns, each a value and a mask of the bits to compare, match every selector."""
    value, constant_mask = get_constant_bits(selector)
    patterns = [
        (bits, mask & ~constant_mask) for bits, mask in patterns if not (bits ^ value) & mask & constant_mask
    ]

    def covers_all_values(cubes: list[tuple[int, int]]) -> bool:
        if sum(2.0 ** -mask.bit_count() for _, mask in cubes) < 1:
            return False
        mask = min((mask for _, mask in cubes), key=int.bit_count)
        bit = mask & -mask
        return not bit or all(
            covers_all_values(
                [(bits, mask & ~bit) for bits, mask in cubes if not (bits ^ cofactor) & mask & bit]
            )
            for cofactor in (0, bit)
        )

    return covers_all_values(patterns)
