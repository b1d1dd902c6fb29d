"""Syntax tree queries, and the rewrites that let slang elaborate the formal dialect."""

from collections.abc import Callable, Mapping
from typing import Any

import pyslang
from pyslang import parsing, syntax

from portfolio.frontends.systemverilog.calls import GLOBAL_CLOCK
from portfolio.frontends.systemverilog.options import EVERY_MODULE

_Kind = syntax.SyntaxKind

_RARE_KEYWORDS = frozenset(
    """alias before bins binsof cell chandle class clocking config constraint context covergroup coverpoint
    cross deassign design dist do edge event expect extends extern first_match force fork global implements
    implies incdir include instance interconnect intersect join large let liblist library local matches medium
    nettype new null program protected pure randc ref release sequence small soft solve static string strong
    super table tagged this throughout time type until use virtual wait weak wildcard with
    within""".split()  # noqa: SIM905
)
"""Keywords that Verilog code uses as names."""


class SyntaxIndex:
    def __init__(self, tree: syntax.SyntaxTree) -> None:
        self.binds: list[Any] = []
        self.scopes_with_defaults: set[Any] = set()
        self.free_declarations: list[Any] = []
        """`rand` variables, which the standard allows only in a checker."""

        tree.root.visit(
            lookup_table={
                _Kind.BindDirective: self.binds.append,
                _Kind.CheckerDataDeclaration: self.free_declarations.append,
                _Kind.DefaultDisableDeclaration: self._add_default,
                _Kind.DefaultClockingReference: self._add_default,
                _Kind.ClockingDeclaration: self._add_clocking,
            }
        )

    def _add_default(self, node: Any) -> None:
        scope = node.parent
        self.scopes_with_defaults.add(scope.parent if scope.kind is _Kind.GenerateRegion else scope)

    def _add_clocking(self, node: Any) -> None:
        if node.globalOrDefault.rawText == "default":
            self._add_default(node)


def get_enclosing_module(node: Any) -> Any:
    while node is not None and not isinstance(node, syntax.ModuleDeclarationSyntax):
        node = node.parent
    return node


def follows_const(declaration: Any) -> bool:
    """Slang reads `const rand reg x` as an unfinished declaration `const`, followed by `rand reg x`."""
    previous_member = None
    for member in declaration.parent.members:
        if member is declaration:
            break
        previous_member = member
    return (
        previous_member is not None
        and previous_member.kind is _Kind.DataDeclaration
        and previous_member.semi.isMissing
    )


def repair_tokens(text: str) -> str:
    """Escape keywords that are used as names, and insert `property` into `assert (s_eventually ...)`."""
    manager, data = pyslang.SourceManager(), text.encode()
    allocator, diagnostics = pyslang.BumpAllocator(), pyslang.Diagnostics()
    lexer = parsing.Lexer(manager.assignText(text), allocator, diagnostics, manager)
    tokens = []
    while (token := lexer.lex()).kind is not parsing.TokenKind.EndOfFile:
        tokens.append((token.rawText, token.location.offset))
    parts, end = [], 0
    for index, (word, offset) in enumerate(tokens):
        next_tokens = [text for text, _ in tokens[index + 1 : index + 3]]
        is_eventual = word in ("assert", "assume") and next_tokens == ["(", "s_eventually"]
        if is_eventual or word in _RARE_KEYWORDS:
            parts += [data[end:offset], (f"{word} property" if is_eventual else f"\\{word} ").encode()]
            end = offset + len(word)
    return b"".join([*parts, data[end:]]).decode()


def remove_redundant_connections(tree: syntax.SyntaxTree, prefers_last: bool) -> syntax.SyntaxTree:
    """Remove stray commas among named connections and, if `prefers_last`, a port's earlier connections."""

    def visit_node(node: Any, rewriter: Any) -> None:
        if node.kind is _Kind.HierarchicalInstance:
            connections = [
                connection for connection in node.connections if isinstance(connection, syntax.SyntaxNode)
            ]
            by_name = {
                connection.name.valueText: connection
                for connection in connections
                if connection.kind is _Kind.NamedPortConnection
            }
            for connection in connections if by_name else ():
                is_duplicate = (
                    connection.kind is _Kind.NamedPortConnection
                    and by_name[connection.name.valueText] is not connection
                )
                if connection.kind is _Kind.EmptyPortConnection or (is_duplicate and prefers_last):
                    rewriter.remove(connection)

    _fragments.append(tree)
    return syntax.rewrite(tree, visit_node)


def replace_global_clock(tree: syntax.SyntaxTree) -> syntax.SyntaxTree:
    def get_replacement(node: Any) -> str | None:
        return GLOBAL_CLOCK if node.systemIdentifier.rawText == "$global_clock" else None

    return _replace_nodes(tree, _Kind.SystemName, "assign a = {};", get_replacement)


def order_range_selects(tree: syntax.SyntaxTree) -> syntax.SyntaxTree:
    """Make each `[L:R]` an indexed select of the same bits, which is valid whichever bound is greater."""

    def get_replacement(node: Any) -> str | None:
        if node.selector is None or node.selector.kind is not _Kind.SimpleRangeSelect:
            return None
        left, right = f"int'({node.selector.left}\n)", f"int'({node.selector.right}\n)"
        low, high = f"({left} < {right} ? {left} : {right})", f"({left} < {right} ? {right} : {left})"
        return f"[{low} +: {high} - {low} + 1]"

    return _replace_nodes(tree, _Kind.ElementSelect, "assign a{} = b;", get_replacement)


def set_parameter_defaults(
    tree: syntax.SyntaxTree, defaults: Mapping[str, Mapping[str, str]], overridden: set[tuple[str, str]]
) -> syntax.SyntaxTree:
    """Add to `overridden` the module and the name of each parameter that is found."""

    def get_replacement(node: Any) -> str | None:
        declarator, module = node.parent, get_enclosing_module(node)
        if module is None or declarator.kind is not _Kind.Declarator:
            return None
        if declarator.parent.kind is not _Kind.ParameterDeclaration:
            return None
        module_name, name = module.header.name.valueText, declarator.name.valueText
        keys = [key for key in (module_name, EVERY_MODULE) if name in defaults.get(key, {})]
        if not keys or declarator.parent.keyword.rawText == "localparam":
            return None
        overridden.update((key, name) for key in keys)
        return defaults[keys[0]][name]

    return _replace_nodes(tree, _Kind.EqualsValueClause, "wire a = {};", get_replacement)


def _replace_nodes(
    tree: syntax.SyntaxTree,
    kind: syntax.SyntaxKind,
    template: str,
    get_replacement: Callable[[Any], str | None],
) -> syntax.SyntaxTree:
    """`get_replacement` returns a node's replacement text, and `template` wraps it as a module item."""

    def visit_node(node: Any, rewriter: Any) -> None:
        if node.kind is kind and (text := get_replacement(node)) is not None:
            matches: list[Any] = []
            source = f"module m; {template.format(text)} endmodule"
            _fragments.append(syntax.SyntaxTree.fromText(source, tree.sourceManager))
            _fragments[-1].root.visit(lookup_table={kind: matches.append})
            rewriter.replace(node, matches[0])

    _fragments.append(tree)
    return syntax.rewrite(tree, visit_node)


_fragments: list[syntax.SyntaxTree] = []
"""An edited tree shares tokens with these, so they must outlive it."""
