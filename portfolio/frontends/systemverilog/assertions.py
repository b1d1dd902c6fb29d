"""Assertions, assumptions and covers, and the record of which were lowered."""

from abc import ABC
from typing import Any

from pyslang import ast

from portfolio.frontends.systemverilog.errors import create_unsupported_error
from portfolio.frontends.systemverilog.netlist import (
    CLOCKED,
    Check,
    Event,
    Netlist,
    Process,
    defer_term,
)
from portfolio.frontends.systemverilog.statements import StatementLowering
from portfolio.wordlevel.operators import CONST
from portfolio.wordlevel.terms import TRUE, Term, and_, extract, is_nonzero, not_

_Kind = ast.AssertionKind
KINDS = {
    _Kind.Assert: "assert",
    _Kind.Assume: "assume",
    _Kind.Restrict: "assume",
    _Kind.CoverProperty: "cover",
}
_EVENTUAL_KINDS = {"assert": "live", "assume": "fair"}
_EDGES = {ast.EdgeKind.PosEdge: [False], ast.EdgeKind.NegEdge: [True], ast.EdgeKind.BothEdges: [False, True]}


class AssertionLowering(StatementLowering, ABC):
    def __init__(self, root: ast.Symbol, netlist: Netlist, scopes_with_defaults: set[Any]) -> None:
        """`scopes_with_defaults` are the syntax nodes with a default clocking or a default disable."""
        super().__init__(root, netlist)
        self.executed: set[ast.Statement] = set()
        self.refused: list[Check] = []
        """The concurrent assertions that cannot be lowered."""

        self.is_reporting_failure = False
        """Whether this is the action of an assertion that has failed, in which `$error` is redundant."""

        self._scopes_with_defaults = scopes_with_defaults

    def evaluate_sampled_value(self, expression: ast.Expression) -> Term:
        was_sampling, self.is_sampling = self.is_sampling, True
        try:
            return self.evaluate_expression(expression)
        finally:
            self.is_sampling = was_sampling

    def get_events(self, timing: ast.TimingControl) -> tuple[Event, ...]:
        """Return the edges of an event control, or none if it is level-sensitive."""
        events, has_level = [], False
        for control in list_event_controls(timing):
            value = self.evaluate_expression(control.expr)
            level = extract(value, 0, 1)
            edges = [False] if value is self.netlist.global_clock else _EDGES.get(control.edge, [])
            events += [Event(not_(level) if is_falling else level, control) for is_falling in edges]
            has_level |= not edges
        if events and has_level:
            raise create_unsupported_error(timing, "a sensitivity list cannot mix edges and levels")
        return tuple(events)

    def create_clocked_process(self, timing: ast.TimingControl) -> Process | None:
        """Return the process of an explicit clocking event, if that is one plain edge."""
        if not isinstance(timing, ast.SignalEventControl) or timing.iffCondition is not None:
            return None
        if len(events := self.get_events(timing)) != 1:
            return None
        self.netlist.clocked_processes.append(
            Process(CLOCKED, self.process.scope, timing.sourceRange.start, events)
        )
        return self.netlist.clocked_processes[-1]

    def create_check(self, kind: str, condition: Term, node: Any, label: str = "") -> Check:
        path = (*filter(None, self.block_names[:-1]), label) if label else None
        enable = and_(self.caller_path, self.store.path)
        return Check(kind, enable, condition, self.process, path, node.sourceRange.start)

    def execute_assertion(self, statement: ast.Statement) -> None:
        self.executed.add(statement)
        kind, syntax = statement.assertionKind, statement.syntax
        check = self.create_check(KINDS.get(kind, ""), TRUE, statement, get_label(syntax))
        if kind is _Kind.Restrict:
            check = check._replace(is_restriction=True)
        if type(statement) is ast.ImmediateAssertionStatement:
            check = check._replace(condition=self.evaluate_condition(statement.cond))
        elif lowered_check := self._lower_property(check, statement):
            check = lowered_check
        else:
            self.refused.append(check)
            return
        self.netlist.checks.append(check)
        on_success, on_failure = statement.ifTrue, statement.ifFalse
        if on_failure is not None or type(on_success) not in (type(None), ast.EmptyStatement):
            outer_process, self.process = self.process, check.process
            self._execute_actions(
                check, on_success, on_failure, type(statement) is ast.ConcurrentAssertionStatement
            )
            self.process = outer_process

    def _execute_actions(self, check: Check, on_success: Any, on_failure: Any, is_concurrent: bool) -> None:
        def report_failure() -> None:
            was_reporting, self.is_reporting_failure = self.is_reporting_failure, True
            if on_failure is not None:
                self.execute_statement(on_failure)
            self.is_reporting_failure = was_reporting

        def report_success() -> None:
            if on_success is not None:
                self.execute_statement(on_success)

        condition = check.condition
        is_enabled = check.enable if is_concurrent else TRUE
        disabled_branch = (lambda: not_(is_enabled), lambda: None)
        self.execute_branches(
            [disabled_branch, (lambda: condition, report_success), (lambda: TRUE, report_failure)]
        )

    def _lower_property(self, check: Check, statement: ast.ConcurrentAssertionStatement) -> Check | None:
        """Lower a boolean or `s_eventually` of one, with any clock and `disable iff`."""
        body, syntax = statement.propertySpec, statement.syntax
        is_procedural = type(syntax.parent).__name__ != "ConcurrentAssertionMemberSyntax"
        is_immediate = syntax.propertyOrSequence.isMissing
        if not check.kind or (not is_immediate and self._has_defaults(syntax)):
            return None
        process, disable = self.process, None
        if isinstance(body, ast.ClockingAssertionExpr):
            if is_procedural or not (clocked_process := self.create_clocked_process(body.clocking)):
                return None
            process, body = clocked_process, body.expr
        if isinstance(body, ast.DisableIffAssertionExpr):
            disable, body = body.condition, body.expr
        if isinstance(body, ast.UnaryAssertionExpr):
            is_eventual = body.op is ast.UnaryAssertionOperator.SEventually and body.range is None
            if not is_eventual or disable is not None or check.kind not in _EVENTUAL_KINDS:
                return None
            check, body = check._replace(kind=_EVENTUAL_KINDS[check.kind]), body.expr
        if not isinstance(body, ast.SimpleAssertionExpr) or body.repetition is not None:
            return None
        if not body.expr.type.isIntegral or _has_state_changing_action(statement):
            return None
        outer_process, self.process = self.process, process
        if process.kind is CLOCKED and not is_immediate:
            condition = defer_sampled_value(is_nonzero(self.evaluate_sampled_value(body.expr)))
        else:
            condition = self.evaluate_condition(body.expr)
        enable = (
            check.enable if disable is None else and_(check.enable, not_(self.evaluate_condition(disable)))
        )
        self.process = outer_process
        return check._replace(enable=enable, condition=condition, process=process)

    def _has_defaults(self, syntax: Any) -> bool:
        while self._scopes_with_defaults and (syntax := syntax.parent) is not None:
            if syntax in self._scopes_with_defaults:
                return True
        return False


def _has_state_changing_action(statement: ast.ConcurrentAssertionStatement) -> bool:
    expressions: list[object] = []
    for action in (statement.ifTrue, statement.ifFalse):
        if action is not None:
            action.visit(
                lookup_table={
                    ast.StatementKind.ExpressionStatement: lambda node: expressions.append(node.expr)
                }
            )
    return not all(
        isinstance(expression, ast.CallExpression) and expression.isSystemCall for expression in expressions
    )


def defer_sampled_value(term: Term) -> Term:
    return term if term.op is CONST else defer_term(term.width, lambda view: view.link_sampled_term(term))


def get_label(syntax: Any) -> str:
    return "" if syntax.label is None else str(syntax.label.name.valueText)


def list_event_controls(timing: ast.TimingControl) -> list[ast.SignalEventControl]:
    if isinstance(timing, ast.EventListControl):
        return [control for event in timing.events for control in list_event_controls(event)]
    if not isinstance(timing, ast.SignalEventControl):
        raise create_unsupported_error(
            timing, f"delays are not supported: expected an event control, got {type(timing).__name__}"
        )
    return [timing]
