"""Small BTOR2 designs with a large memory, and their verdicts by explicit-state search.

Only four of the memory's 64 words are addressed and only bit 0 of a word is read, so the states are few.
"""

import itertools
import operator
import random
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

_BIT, _ADDRESS, _INDEX, _WORD, _ARRAY = range(1, 6)
_SORTS = ["sort bitvec 1", "sort bitvec 2", "sort bitvec 6", "sort bitvec 16", "sort array 3 4"]
_VALUE_COUNTS = {_BIT: 2, _ADDRESS: 4, _ARRAY: 16}
_OPERATORS: dict[str, Callable[..., int]] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "eq": operator.eq,
    "ult": operator.lt,
    "add": lambda left, right: (left + right) % 4,
    "not": lambda bit: 1 - bit,
    "ite": lambda condition, if_true, if_false: if_true if condition else if_false,
}


class WordCase:
    """Each method that adds a line returns its id. An array's value is a mask of its addressed words."""

    def __init__(self) -> None:
        self._lines = list(_SORTS)
        self._program: list[tuple[int, Callable[..., int], tuple[int, ...]]] = []
        self._inputs: dict[int, range] = {}
        self._initial_values: dict[int, range] = {}
        self._nexts: dict[int, int] = {}
        self._roots: dict[str, list[int]] = {"bad": [], "constraint": []}

    def to_btor2(self) -> bytes:
        return "".join(f"{line_id} {line}\n" for line_id, line in enumerate(self._lines, 1)).encode()

    def add_input(self, sort: int) -> int:
        self._inputs[node := self._add_line("input", sort)] = range(_VALUE_COUNTS[sort])
        return node

    def add_state(self, sort: int, init: str | None) -> int:
        """`init` is `zero`, `ones` or None."""
        constant = init and self._add_line(init, _WORD if sort == _ARRAY else sort)
        values = range(_VALUE_COUNTS[sort])
        node = self._add_line("state", sort)
        self._initial_values[node] = {None: values, "zero": values[:1], "ones": values[-1:]}[init]
        if constant:
            self._add_line("init", sort, node, constant)
        return node

    def set_next(self, sort: int, state: int, next_node: int) -> None:
        self._nexts[state] = next_node
        self._add_line("next", sort, state, next_node)

    def add_root(self, keyword: str, node: int) -> None:
        self._roots[keyword].append(node)
        self._add_line(keyword, node)

    def add_constant(self, sort: int, value: int) -> int:
        return self._define_node(self._add_line("constd", sort, value), lambda: value)

    def add_operation(self, op: str, sort: int, *args: int) -> int:
        return self._define_node(self._add_line(op, sort, *args), _OPERATORS[op], *args)

    def add_read(self, array: int, address: int) -> int:
        word = self._add_line("read", _WORD, array, self._add_line("sext", _INDEX, address, 4))
        bit = self._add_line("slice", _BIT, word, 0, 0)
        return self._define_node(bit, lambda mask, index: mask >> index & 1, array, address)

    def add_write(self, array: int, address: int, bit: int) -> int:
        operands = self._add_line("sext", _INDEX, address, 4), self._add_line("sext", _WORD, bit, 15)
        node = self._add_line("write", _ARRAY, array, *operands)
        return self._define_node(
            node, lambda mask, index, value: mask & ~(1 << index) | value << index, array, address, bit
        )

    def compute_verdicts(self) -> list[tuple[str, int | None]]:
        """Return each property's status and the depth of its shortest counterexample."""
        explore_state = cache(self._explore_state)
        states = frozenset(itertools.product(*self._initial_values.values()))
        depths: dict[int, int] = {}
        visited_frontiers: set[frozenset[tuple[int, ...]]] = set()
        while states not in visited_frontiers:
            steps = [*map(explore_state, states)]
            depths = {bad: len(visited_frontiers) for step in steps for bad in step.bads} | depths
            visited_frontiers.add(states)
            states = frozenset().union(*(step.successors for step in steps))
        safe_status = "pass" if states else "vacuous"
        return [("fail", depths[bad]) if bad in depths else (safe_status, None) for bad in self._roots["bad"]]

    def _explore_state(self, state: tuple[int, ...]) -> "_Step":
        step = _Step(set(), set())
        for inputs in itertools.product(*self._inputs.values()):
            values = dict(zip([*self._initial_values, *self._inputs], [*state, *inputs], strict=True))
            for node, evaluate, args in self._program:
                values[node] = evaluate(*map(values.__getitem__, args))
            if all(values[node] for node in self._roots["constraint"]):
                step.bads.update(node for node in self._roots["bad"] if values[node])
                step.successors.add(tuple(values[self._nexts[node]] for node in self._initial_values))
        return step

    def _add_line(self, *tokens: object) -> int:
        self._lines.append(" ".join(map(str, tokens)))
        return len(self._lines)

    def _define_node(self, node: int, evaluate: Callable[..., int], *args: int) -> int:
        self._program.append((node, evaluate, args))
        return node


class _Step(NamedTuple):
    bads: set[int]
    successors: set[tuple[int, ...]]


def generate_random_design(seed: int) -> WordCase:
    """A memory and a shadow copy of one word, perhaps with a bug. Some properties fail and some hold."""
    rng, case = random.Random(seed), WordCase()
    address, data = case.add_input(_ADDRESS), case.add_input(_BIT)
    pointer, frozen = case.add_state(_ADDRESS, "zero"), case.add_state(_ADDRESS, None)
    is_seen, shadow = case.add_state(_BIT, "zero"), case.add_state(_BIT, rng.choice(["zero", "ones"]))
    memory = case.add_state(_ARRAY, rng.choice(["zero", "ones", None, None]))
    addresses = [address, pointer, frozen, case.add_constant(_ADDRESS, rng.randrange(4))]
    bits = [data, is_seen, shadow, *(case.add_read(memory, rng.choice(addresses)) for _ in range(2))]
    bits += [case.add_operation(rng.choice(["eq", "ult"]), _BIT, *rng.sample(addresses, 2)) for _ in range(2)]

    def pick_condition(op: str, operand_count: int) -> int:
        first, *others = (
            case.add_operation("not", _BIT, bit) if rng.random() < 0.4 else bit
            for bit in rng.sample(bits, operand_count)
        )
        for bit in others:
            first = case.add_operation(op, _BIT, first, bit)
        return first

    enable, write_address = pick_condition("or", 2), rng.choice([address, pointer])
    written = case.add_write(memory, write_address, data)
    if rng.random() < 0.3:
        written = case.add_write(written, rng.choice(addresses), rng.choice(bits))
    is_hit = case.add_operation("and", _BIT, enable, case.add_operation("eq", _BIT, write_address, frozen))
    step = case.add_operation("add", _ADDRESS, pointer, case.add_constant(_ADDRESS, rng.choice([1, 1, 2])))
    case.set_next(_ARRAY, memory, case.add_operation("ite", _ARRAY, enable, written, memory))
    case.set_next(_ADDRESS, frozen, frozen)
    case.set_next(
        _ADDRESS, pointer, case.add_operation("ite", _ADDRESS, pick_condition("or", 2), step, pointer)
    )
    case.set_next(_BIT, is_seen, case.add_operation("or", _BIT, is_seen, is_hit))
    case.set_next(_BIT, shadow, case.add_operation("ite", _BIT, is_hit, data, shadow))
    read_address = rng.choice([frozen, frozen, address, pointer])
    differs = case.add_operation("xor", _BIT, case.add_read(memory, read_address), shadow)
    is_watched = case.add_operation(
        "and", _BIT, is_seen, case.add_operation("eq", _BIT, read_address, frozen)
    )
    case.add_root("bad", case.add_operation("and", _BIT, is_watched, differs))
    for _ in range(3):
        case.add_root("bad", pick_condition("and", rng.randint(3, 5)))
    if rng.random() < 0.5:
        case.add_root("constraint", pick_condition("or", rng.randint(1, 2)))
    return case
