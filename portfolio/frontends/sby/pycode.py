"""Runs a `pycode` block. By default it is confined to computing with strings, numbers and containers.

Python code reaches the system through imports, builtins and attributes, so each has an allow-list.
"""

import ast
import builtins
import contextlib
import os
import re
import sys
from typing import Any

from portfolio.frontends.systemverilog.errors import SourceError

TRUST_VARIABLE = "PORTFOLIO_TRUST_PYCODE"

_BUILTINS = {
    name: getattr(builtins, name)
    for name in (
        *("bool", "dict", "float", "frozenset", "int", "list", "set", "str", "tuple"),
        *("abs", "bin", "chr", "divmod", "format", "hex", "oct", "ord", "pow", "print", "repr", "round"),
        *("all", "any", "enumerate", "filter", "len", "map", "max", "min", "range", "reversed", "sorted"),
        *("sum", "zip"),
    )
}
# A format string can read any attribute of its arguments, and `encode` imports a codec.
_METHODS = {name for cls in (str, list, dict, set, int) for name in dir(cls) if not name.startswith("_")}
_METHODS -= {"format", "format_map", "encode"}

_COMPOUND_FIELD = re.compile(r"\{[^{}:!]*[.\[]")
"""A replacement field with an attribute or an index."""

_NODE_TYPES = (
    *(ast.Module, ast.Expr, ast.Assign, ast.AugAssign, ast.Delete, ast.Assert, ast.Pass),
    *(ast.If, ast.For, ast.While, ast.Break, ast.Continue),
    *(ast.FunctionDef, ast.Lambda, ast.Return, ast.arguments, ast.arg, ast.Call, ast.keyword, ast.Starred),
    *(ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.JoinedStr, ast.FormattedValue),
    *(ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.NamedExpr),
    *(ast.List, ast.Tuple, ast.Set, ast.Dict),
    *(ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.comprehension),
    *(ast.boolop, ast.operator, ast.unaryop, ast.cmpop, ast.expr_context),
)


def run_pycode(code: str, path: str, line_number: int, task: str | None, tags: set[str]) -> list[str]:
    """Return the arguments of each `output` call. `code` starts in the line after `line_number`."""
    output: list[object] = []
    namespace: dict[str, Any] = {"task": task, "tags": set(tags), "output": output.append}
    try:
        tree = ast.parse("\n" * line_number + code, path)
        if os.environ.get(TRUST_VARIABLE) == "1":
            namespace |= {"os": os, "re": re, "sys": sys}
        else:
            _validate_tree(tree, path, {*namespace, *_BUILTINS})
            namespace["__builtins__"] = _BUILTINS
        with contextlib.chdir(os.path.dirname(path) or "."):
            exec(compile(tree, path, "exec"), namespace)
    except SourceError:
        raise
    except (Exception, SystemExit) as error:
        raise SourceError(
            f"{path}:{line_number}: the pycode block raised {type(error).__name__}: {error}"
        ) from None
    return [*map(str, output)]


def _validate_tree(tree: ast.Module, path: str, predefined_names: set[str]) -> None:
    nodes = [*ast.walk(tree)]
    defined_names = predefined_names.union(filter(None, map(_get_bound_name, nodes)))
    for node in nodes:
        if construct := _describe_violation(node, defined_names):
            raise SourceError(
                f"{path}:{getattr(node, 'lineno', 1)}: {construct} is not allowed in a pycode block: "
                f"if you trust this project, pass --trust-pycode or set {TRUST_VARIABLE}=1"
            )


def _get_bound_name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name, ctx=ast.Store()) | ast.FunctionDef(name=name) | ast.arg(arg=name):
            return name
    return None


def _describe_violation(node: ast.AST, defined_names: set[str]) -> str | None:
    """Return None if `node` is allowed."""
    match node:
        case ast.Attribute(ast.Constant(str(template)), "format", ast.Load()):
            return "a format field with an attribute or index" if _COMPOUND_FIELD.search(template) else None
        case ast.Attribute(attr=name, ctx=context):
            return None if name in _METHODS and isinstance(context, ast.Load) else f"the attribute {name}"
        case ast.Name(id=name) | ast.FunctionDef(name=name) | ast.arg(arg=name):
            is_allowed = name in defined_names and (name == "_" or not name.startswith("_"))
            return None if is_allowed else f"the name {name}"
    return None if isinstance(node, _NODE_TYPES) else f"`{ast.unparse(node).splitlines()[0]:.60}`"
