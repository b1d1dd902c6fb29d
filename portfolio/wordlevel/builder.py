"""Builds the node table of a transition system, with hash-consing and constant folding.

Unlike `terms`, it has no process-wide table, so a worker's reused process frees each design.
"""

from collections.abc import Iterable, Sequence

from portfolio.wordlevel import operators as ops
from portfolio.wordlevel.system import Node, State

_PREDICATES = {ops.EQ, ops.ULT, ops.SLT, ops.PARITY}


class NodeBuilder:
    """Each method takes and returns node indices."""

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self.nodes = list(nodes)
        self._indices: dict[tuple[object, ...], int] = {}

    def get_width(self, node: int) -> int:
        return self.nodes[node][1]

    def get_constant(self, node: int) -> int | None:
        op, _, value, _ = self.nodes[node]
        return value if op == ops.CONST else None

    def add_leaf(self, op: str, width: int) -> int:
        """Add a new `INPUT` or `STATE`."""
        return self.append_node((op, width, 0, []))

    def append_node(self, node: Node) -> int:
        """Add `node` unchanged, even if an equal one exists."""
        self.nodes.append(node)
        return len(self.nodes) - 1

    def add_constant(self, value: int, width: int) -> int:
        """`value` is taken modulo 2 ** `width`."""
        return self.add_node(ops.CONST, width, value & (1 << width) - 1, [])

    def add_node(self, op: str, width: int, value: int, args: list[int]) -> int:
        nodes = self.nodes
        if op == ops.ITE and (nodes[args[0]][0] == ops.CONST or args[1] == args[2]):
            return args[1] if nodes[args[0]][2] else args[2]
        # Folding a `WRITE` would store a copy of the whole memory.
        if args and op != ops.WRITE and all(nodes[arg][0] == ops.CONST for arg in args):
            evaluate = ops.create_evaluator(op, width, value, [nodes[arg][1] for arg in args])
            return self.add_constant(evaluate(*(nodes[arg][2] for arg in args)), width)
        index = self._indices.setdefault((op, width, value, *args), len(nodes))
        if index == len(nodes):
            nodes.append((op, width, value, args))
        return index

    def copy_node(self, node: Node, args: list[int]) -> int:
        """Add a node of another table, with the operands `args`."""
        op, width, value, _ = node
        return (
            self.add_leaf(op, width)
            if op in (ops.INPUT, ops.STATE)
            else self.add_node(op, width, value, args)
        )

    def add_operation(self, op: str, *args: int) -> int:
        """Add any operator whose width follows from its operands."""
        if op == ops.CONCAT:
            width = sum(map(self.get_width, args))
        else:
            width = 1 if op in _PREDICATES else self.get_width(args[op == ops.ITE])
        return self.add_node(op, width, 0, list(args))

    def extract_bits(self, node: int, offset: int, width: int) -> int:
        return node if width == self.get_width(node) else self.add_node(ops.EXTRACT, width, offset, [node])

    def resize_word(self, node: int, width: int, signed: bool = False) -> int:
        """Truncate or extend."""
        if (extra_width := width - self.get_width(node)) <= 0:
            return self.extract_bits(node, 0, width)
        if signed:
            return self.add_node(ops.SEXT, width, 0, [node])
        return self.add_operation(ops.CONCAT, node, self.add_constant(0, extra_width))

    def blend_bits(self, old_value: int, data: int, mask: int) -> int:
        """Take each bit from `data` where `mask` is 1, and otherwise from `old_value`."""
        if self.get_constant(mask) == (1 << self.get_width(mask)) - 1:
            return data
        kept_bits = self.add_operation(ops.AND, old_value, self.add_operation(ops.NOT, mask))
        return self.add_operation(ops.OR, kept_bits, self.add_operation(ops.AND, data, mask))

    def reduce_bits(self, op: str, bits: Sequence[int]) -> int:
        """Return the `AND` or the `OR` of one-bit nodes."""
        result = bits[0] if bits else self.add_constant(op == ops.AND, 1)
        for bit in bits[1:]:
            result = self.add_operation(op, result, bit)
        return result


def create_register(node: int, next_node: int, initial: int, width: int) -> State:
    """Return an unnamed state with an initial value."""
    return State(node, next_node, initial, (1 << width) - 1, 0, "", 0)
