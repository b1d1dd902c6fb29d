"""Verifies that each assertion that slang elaborated is a check of the netlist, or is named in an error.

The assertions are found by slang's traversal, which is independent of the lowering.
"""

from collections.abc import Mapping, Sequence

from pyslang import ast

from portfolio.frontends.systemverilog.assertions import KINDS, AssertionLowering, get_label
from portfolio.frontends.systemverilog.errors import InvalidNodeError, SourceError, create_unsupported_error
from portfolio.frontends.systemverilog.netlist import FINAL, Check, Process, SourceWarning
from portfolio.frontends.systemverilog.source_files import SourceMap
from portfolio.wordlevel.terms import FALSE, TRUE

_CONCURRENT = "concurrent assertions with sequences, temporal operators or defaults are not supported"
_IN_FINAL_BLOCK = "checks in a final block are not supported"


def verify_assertions_lowered(
    roots: Sequence[ast.Symbol],
    lowering: AssertionLowering,
    owners: Mapping[ast.Symbol, Process],
    source_map: SourceMap,
) -> None:
    """`owners` maps each lowered procedural block and subroutine to its process."""
    netlist, unsupported = lowering.netlist, {_CONCURRENT: lowering.refused, _IN_FINAL_BLOCK: list[Check]()}
    owner: Process | None = None

    def enter_body(symbol: ast.ProceduralBlockSymbol | ast.SubroutineSymbol) -> None:
        nonlocal owner
        owner = owners.get(symbol)
        if type(symbol) is ast.ProceduralBlockSymbol and symbol.body.bad:
            raise InvalidNodeError("cannot elaborate the procedural block", symbol.location)
        if owner is not None and owner.kind is FINAL:
            symbol.body.visit(lookup_table={ast.ExpressionKind.Call: count_final_call})

    def count_assertion(statement: ast.Statement) -> None:
        if statement in lowering.executed:
            return
        if owner is None:
            raise create_unsupported_error(
                statement, "an assertion outside a procedural block or subroutine is not supported"
            )
        label, location = get_label(statement.syntax), statement.sourceRange.start
        check = Check(
            KINDS.get(statement.assertionKind, ""), FALSE, TRUE, owner, (label,) if label else None, location
        )
        # Outside a final block, a constant condition has disabled it, or its subroutine is never called.
        if owner.kind is FINAL:
            unsupported[_IN_FINAL_BLOCK].append(check)
        elif check.kind == "assert":
            netlist.checks.append(check)
        elif check.kind != "assume":
            netlist.warnings.append(SourceWarning("a constant condition disables this cover", location))

    def count_final_call(call: ast.CallExpression) -> None:
        if owner is not None and (not call.isSystemCall or call.subroutineName in ("$error", "$fatal")):
            label, location = (call.subroutineName,), call.sourceRange.start
            unsupported[_IN_FINAL_BLOCK].append(Check("assert", FALSE, TRUE, owner, label, location))

    symbols, statements = ast.SymbolKind, ast.StatementKind
    visitors = {
        symbols.GenerateBlock: lambda block: ast.VisitAction.Skip if block.isUninstantiated else None,
        symbols.ClassType: lambda _: ast.VisitAction.Skip,
        symbols.ProceduralBlock: enter_body,
        symbols.Subroutine: enter_body,
        statements.ImmediateAssertion: count_assertion,
        statements.ConcurrentAssertion: count_assertion,
    }
    for root in roots:
        root.visit(lookup_table=visitors)
    messages = []
    for cause, checks in unsupported.items():
        names = [
            source_map.describe_message(
                ".".join((*check.process.scope, *(check.label or ["(no label)"]))), check.location
            )
            for check in checks
        ]
        messages += [f"{name}: {cause}" for name in names[:1]] + names[1:]
    if messages:
        raise SourceError("; ".join(messages))
