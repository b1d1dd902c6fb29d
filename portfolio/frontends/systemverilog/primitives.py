"""Gate primitives, and combinational user-defined primitives."""

from functools import reduce
from typing import Any

from pyslang import ast

from portfolio.frontends.systemverilog.errors import SourceError, create_unsupported_error
from portfolio.frontends.systemverilog.netlist import HIGH_Z, PULL, STRONG, SUPPLY, WEAK, create_undefined
from portfolio.frontends.systemverilog.unknowns import drive_result
from portfolio.wordlevel.terms import FALSE, TRUE, Term, and_, ite, not_, or_, xor

_GATES = {"and": and_, "or": or_, "xor": xor, "buf": and_}
_INVERTED = {"nand": "and", "nor": "or", "xnor": "xor", "not": "buf"}
_TRISTATES = {"bufif0", "bufif1", "notif0", "notif1"}
_PULLS = {"pullup": TRUE, "pulldown": FALSE}
_STRENGTHS = {"supply": SUPPLY, "strong": STRONG, "pull": PULL, "weak": WEAK}


def compute_output(
    instance: ast.PrimitiveInstanceSymbol, primitive: ast.PrimitiveSymbol, inputs: list[Term]
) -> Term:
    name = primitive.name
    if name in _GATES:
        return drive_result(reduce(_GATES[name], inputs))
    if name in _INVERTED:
        return drive_result(not_(reduce(_GATES[_INVERTED[name]], inputs)))
    if name in _TRISTATES:
        data, control = inputs
        enable = not_(control) if name.endswith("0") else control
        return ite(enable, drive_result(not_(data) if name.startswith("not") else data), Term(HIGH_Z, 1))
    if name in _PULLS:
        return _PULLS[name]
    if not primitive.table or primitive.isSequential:
        raise create_unsupported_error(instance, f"the primitive {name} is not supported")
    result = create_undefined(1)
    for row in primitive.table:
        if "x" not in row.inputs.lower() and row.output in "01":
            literals = [
                bit if level == "1" else not_(bit)
                for bit, level in zip(inputs, row.inputs, strict=True)
                if level in "01"
            ]
            result = ite(reduce(and_, literals, TRUE), TRUE if row.output == "1" else FALSE, result)
    return result


def get_strength(declaration: Any, primitive: str = "") -> int:
    """`declaration` is the syntax of a continuous assignment, a net declaration or a gate instantiation."""
    strength = getattr(declaration, "strength", None)
    if strength is None:
        return PULL if primitive in _PULLS else STRONG
    names = {token.rawText[:-1] for token in strength if token.rawText.endswith(("0", "1"))}
    if len(names) != 1 or not names <= _STRENGTHS.keys():
        raise SourceError(
            f"expected equal drive strengths for 0 and 1, got {', '.join(sorted(names))}",
            strength.sourceRange.start,
        )
    return _STRENGTHS[names.pop()]
