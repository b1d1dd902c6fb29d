"""Whether code that is not lowered, such as the arguments of `$display`, has side effects or checks."""

from typing import Any

from pyslang import ast

_Expression, _Statement = ast.ExpressionKind, ast.StatementKind
INCREMENTS = {op for op in ast.UnaryOperator if op.name.endswith("crement")}


def has_effects(node: Any, callers: tuple[ast.Symbol, ...] = ()) -> bool:
    """Return whether an expression or a body may reach a check, or assign a variable that outlives it."""
    effect_nodes: list[object] = []

    def visit_assignment(target: ast.Expression) -> None:
        symbol = target.getSymbolReference()
        is_local = callers and symbol and is_subroutine_local(symbol)
        if not is_local or (symbol.initializer and symbol.lifetime is ast.VariableLifetime.Static):
            effect_nodes.append(target)

    def visit_call(call: ast.CallExpression) -> None:
        if call.isSystemCall:
            if call.subroutineName in ("$error", "$fatal"):
                effect_nodes.append(call)
        elif (callee := call.subroutine) not in callers:
            has_reference = any(
                argument.direction is ast.ArgumentDirection.Ref for argument in callee.arguments
            )
            if has_reference or callee.body.bad or has_effects(callee.body, (*callers, callee)):
                effect_nodes.append(call)

    def visit_covergroup(constructor: ast.Expression) -> None:
        constructor.type.canonicalType.body.visit(lookup_table={ast.SymbolKind.CoverageBin: visit_bin})

    def visit_bin(coverage_bin: ast.CoverageBinSymbol) -> None:
        if coverage_bin.binsKind.name == "IllegalBins":
            effect_nodes.append(coverage_bin)

    node.visit(
        lookup_table={
            _Expression.Assignment: lambda child: visit_assignment(child.left),
            _Expression.UnaryOp: lambda child: (
                visit_assignment(child.operand) if child.op in INCREMENTS else None
            ),
            _Expression.Call: visit_call,
            _Expression.NewClass: effect_nodes.append,
            _Expression.NewCovergroup: visit_covergroup,
            _Statement.ImmediateAssertion: effect_nodes.append,
            _Statement.ConcurrentAssertion: effect_nodes.append,
        }
    )
    return bool(effect_nodes)


def is_subroutine_local(symbol: ast.Symbol) -> bool:
    if not symbol.parentScope.isProceduralContext:
        return False
    node = symbol.syntax
    while node is not None and type(node).__name__ != "ProceduralBlockSyntax":
        node = node.parent
    return node is None
