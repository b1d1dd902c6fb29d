"""Lists the changes of one operator or one constant in the code that a task elaborates."""

import os
import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from pyslang import ast, syntax

from benchmarks.sby_tasks import Row
from portfolio.frontends.sby.config import TaskConfig
from portfolio.frontends.sby.script import Script
from portfolio.frontends.systemverilog.elaboration import Elaborator

_BINARY_OPERATORS = {
    "+": "-",
    "-": "+",
    "*": "+",
    "&": "|",
    "|": "&",
    "^": "|",
    "&&": "||",
    "||": "&&",
    "==": "!=",
    "!=": "==",
    "<": "<=",
    "<=": "<",
    ">": ">=",
    ">=": ">",
    "<<": ">>",
    ">>": "<<",
}
_UNARY_OPERATORS = {"!": "", "~": "", "&": "|", "|": "&", "^": "|"}


class Mutation(NamedTuple):
    file: Path
    line: int
    column: int
    """Both count from 1."""

    old_text: str
    new_text: str

    def build_contents(self) -> bytes | None:
        """Return the mutated file, or None if the token is not there since the front end edited its line."""
        lines = self.file.read_bytes().split(b"\n")
        prefix, suffix = lines[self.line - 1][: self.column - 1], lines[self.line - 1][self.column - 1 :]
        if not suffix.startswith(self.old_text.encode()):
            return None
        lines[self.line - 1] = prefix + self.new_text.encode() + suffix[len(self.old_text) :]
        return b"\n".join(lines)


def list_mutations(row: Row) -> list[Mutation]:
    """Omit macros, disabled generate blocks, the bounds of selects, and files outside `row.root`."""
    mutations = set[Mutation]()

    def add_mutation(token: Any, new_text: str | None) -> None:
        manager = elaborator.compilation.sourceManager
        if new_text is not None and manager.isFileLoc(token.location):
            file, line = elaborator.source_map.get_position(token.location)
            if (path := Path(os.path.realpath(file))).is_relative_to(row.root):
                column = manager.getColumnNumber(token.location)
                mutations.add(Mutation(path, line, column, token.rawText, new_text))

    def visit_expression(expression: ast.Expression) -> None:
        node = expression.syntax
        while type(node) is syntax.ParenthesizedExpressionSyntax:
            node = node.expression
        if type(node) is syntax.BinaryExpressionSyntax:
            add_mutation(node.operatorToken, _BINARY_OPERATORS.get(node.operatorToken.rawText))
        elif type(node) is syntax.PrefixUnaryExpressionSyntax:
            add_mutation(node.operatorToken, _UNARY_OPERATORS.get(node.operatorToken.rawText))
        elif type(node) is syntax.IntegerVectorExpressionSyntax:
            add_mutation(node.value, _flip_low_bit(node.value.rawText))
        elif type(node) is syntax.LiteralExpressionSyntax:
            add_mutation(node.literal, _flip_low_bit(node.literal.rawText))

    kinds = ast.ExpressionKind
    with tempfile.TemporaryDirectory() as directory:
        config = TaskConfig(str(row.file), row.task)
        config.populate_directory(directory)
        elaborator = Elaborator(Script(config, os.path.realpath(directory)).build_options())
        elaborator.parse_design()
        elaborator.elaborate_top().visit(
            lookup_table={
                ast.SymbolKind.GenerateBlock: lambda block: (
                    ast.VisitAction.Skip if block.isUninstantiated else None
                ),
                kinds.RangeSelect: lambda _: ast.VisitAction.Skip,
                **dict.fromkeys((kinds.BinaryOp, kinds.UnaryOp, kinds.IntegerLiteral), visit_expression),
            }
        )
    return sorted(mutations)


def _flip_low_bit(digits: str) -> str | None:
    """Every base is even, so flipping the low bit of the last digit gives a valid digit."""
    return f"{digits[:-1]}{int(digits[-1], 16) ^ 1:x}" if re.fullmatch(r"\w*[0-9a-fA-F]", digits) else None
