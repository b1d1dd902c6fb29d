"""The arithmetic that Bitwuzla abstracts, and bit-blasts only if it must."""

from portfolio.wordlevel import operators as ops
from portfolio.wordlevel.system import TransitionSystem

_MIN_ABSTRACTED_WIDTH = 33


def find_wide_arithmetic(system: TransitionSystem) -> list[int]:
    """Return the wide multiplications and divisions that have no constant operand."""
    return [
        node
        for node, (op, width, _, args) in enumerate(system.nodes)
        if width >= _MIN_ABSTRACTED_WIDTH
        and op in (ops.MUL, ops.UDIV, ops.UREM)
        and all(system.nodes[arg][0] != ops.CONST for arg in args)
    ]
