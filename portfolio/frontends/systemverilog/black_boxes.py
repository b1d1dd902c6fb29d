"""Inspects an instance whose body is not lowered, for what it declares, assigns and checks.

A body can assign variables outside itself, through an interface, a package or a hierarchical name. Each
of those must become free, or it would keep its initial value and let an assertion pass.
"""

from typing import Any

from pyslang import ast

from portfolio.frontends.systemverilog.effects import INCREMENTS
from portfolio.frontends.systemverilog.errors import InvalidNodeError, SourceError
from portfolio.frontends.systemverilog.netlist import Path

_Symbol, _Expression, _Statement = ast.SymbolKind, ast.ExpressionKind, ast.StatementKind
_SELECTS = ast.ElementSelectExpression, ast.RangeSelectExpression, ast.MemberAccessExpression


class BlackBox:
    def __init__(self, instance: ast.InstanceSymbol, path: Path) -> None:
        self.name, self.location = ".".join(path), instance.location
        self.declared: set[ast.Symbol] = set()
        self.assigned: set[ast.Symbol] = set()
        self.checks: list[ast.Statement] = []
        self.nested_modules: set[str] = set()
        self._callees: set[ast.Symbol] = set()
        self._undefined_instances: list[ast.UninstantiatedDefSymbol] = []
        self._visit_node(instance.body)
        ports = list(instance.body.portList)
        for undefined in self._undefined_instances:
            if any(type(port) is ast.InterfacePortSymbol for port in ports):
                raise SourceError(
                    f"unknown module '{undefined.definitionName}' may drive an interface of {self.name}",
                    undefined.location,
                )
            for connection in undefined.portConnections:
                if type(connection) is not ast.SimpleAssertionExpr:
                    raise SourceError(
                        f"unknown module '{undefined.definitionName}' has a port that is a sequence",
                        undefined.location,
                    )
                self.assigned |= _list_references(connection.expr) - self.declared
            self.nested_modules.add(undefined.definitionName)
        inputs = {
            port.internalSymbol
            for port in ports
            if type(port) is ast.PortSymbol and port.direction is ast.ArgumentDirection.In
        }
        self.driven = self.declared - inputs | self.assigned
        """The symbols whose values the body may determine."""

    def _visit_node(self, node: Any) -> None:
        node.visit(
            lookup_table={
                _Symbol.GenerateBlock: lambda block: ast.VisitAction.Skip if block.isUninstantiated else None,
                _Symbol.Variable: self.declared.add,
                _Symbol.Net: self.declared.add,
                _Symbol.Instance: lambda instance: self.nested_modules.add(instance.definition.name),
                _Symbol.UninstantiatedDef: self._undefined_instances.append,
                _Symbol.ContinuousAssign: lambda symbol: _require_valid(symbol.assignment, symbol),
                _Symbol.ProceduralBlock: lambda symbol: _require_valid(symbol.body, symbol),
                _Statement.ImmediateAssertion: self.checks.append,
                _Statement.ConcurrentAssertion: self.checks.append,
                _Expression.Assignment: lambda assignment: self._add_target(assignment.left),
                _Expression.UnaryOp: lambda operation: (
                    self._add_target(operation.operand) if operation.op in INCREMENTS else None
                ),
                _Expression.Call: self._visit_call,
            }
        )

    def _visit_call(self, call: ast.CallExpression) -> None:
        if call.isSystemCall:
            return
        callee = call.subroutine
        for formal, actual in zip(callee.arguments, call.arguments, strict=True):
            if formal.direction is ast.ArgumentDirection.Ref:
                self._add_target(actual)
        if callee not in self._callees:
            self._callees.add(callee)
            _require_valid(callee.body, callee)
            self._visit_node(callee.body)

    def _add_target(self, target: ast.Expression) -> None:
        while type(target) in _SELECTS:
            target = target.value
            if target.type.isVirtualInterface:
                raise SourceError("a virtual interface is not supported", target.sourceRange.start)
        if type(target) is ast.ConcatenationExpression:
            for operand in target.operands:
                self._add_target(operand)
        else:
            self.assigned |= _list_references(target)


def _list_references(node: Any) -> set[ast.Symbol]:
    """Return the symbols that `node` names, with modports and clocking blocks resolved."""
    symbols: set[ast.Symbol] = set()

    def add_symbol(expression: ast.ValueExpressionBase) -> None:
        symbol = expression.symbol
        if type(symbol) is ast.ClockVarSymbol:
            symbols.update(_list_references(symbol.initializer))
        elif type(symbol) is not ast.ModportPortSymbol:
            symbols.add(symbol)
        elif symbol.internalSymbol is None:
            symbols.update(_list_references(symbol.explicitConnection))
        else:
            symbols.add(symbol.internalSymbol)

    node.visit(lookup_table={_Expression.NamedValue: add_symbol, _Expression.HierarchicalValue: add_symbol})
    return symbols


def _require_valid(node: Any, owner: ast.Symbol) -> None:
    if node.bad:
        raise InvalidNodeError("cannot elaborate the construct in a black box", owner.location)
