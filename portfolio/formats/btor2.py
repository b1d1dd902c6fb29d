"""Reads BTOR2 into a transition system, and writes witnesses in the format of `btorsim`.

An array is a memory with a word for each index. The system's first signals are the file's inputs and states.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

from portfolio.formats.btor2_operators import LOWERINGS
from portfolio.formats.btor2_parser import STATEMENTS, Line, Sort, parse_lines
from portfolio.formats.errors import InputError, Limits
from portfolio.formats.stream import iter_blocks
from portfolio.wordlevel import operators as ops
from portfolio.wordlevel.builder import NodeBuilder, create_register
from portfolio.wordlevel.system import MAX_WIDTH, Signal, State, Statement, TransitionSystem

_LAYOUT_KEY = "btor2"
"""In `TransitionSystem.top`: [op, symbol, has init, has next] for each input and state."""

_STATEMENT_KINDS = {"bad": "assert", "constraint": "assume", "fair": "fair", "justice": "live"}


def is_from_btor2(system: TransitionSystem) -> bool:
    return _LAYOUT_KEY in system.top


def read_btor2(file: BinaryIO, limits: Limits) -> TransitionSystem:
    lines = parse_lines(b"".join(iter_blocks(file, limits)), min(MAX_WIDTH, limits.variables))
    return _Translator(lines).build_system()


def encode_btor2_witness(system: TransitionSystem, label: str, frames: Iterable[Sequence[int]]) -> bytes:
    """`frames` has the value of every node in each frame. `label` names the property, such as `b0`."""
    leaves = [(signal, *row) for signal, row in zip(system.signals, system.top[_LAYOUT_KEY], strict=False)]
    inputs, states = ([leaf for leaf in leaves if leaf[1] == op] for op in ("input", "state"))
    rows = ["sat", label]
    for frame, values in enumerate(frames):
        for marker, section in (("#", states), ("@", inputs)):
            assignments = [
                f"{index} {assignment}" + (f" {symbol}{marker}{frame}" if symbol else "")
                for index, (signal, _, symbol, has_init, has_next) in enumerate(section)
                if not (has_next if frame else has_init)
                for assignment in _format_value(signal, values[signal.node])
            ]
            if assignments or marker == "@" or not frame:
                rows += [f"{marker}{frame}", *assignments]
    return "\n".join([*rows, ".\n"]).encode()


def _format_value(signal: Signal, value: int) -> Iterator[str]:
    """Omit an array's zero words, since 0 is the default."""
    if not signal.dimensions:
        yield f"{value:0{signal.word_width}b}"
        return
    index_width = signal.dimensions[0][0].bit_length()
    for index, word in ops.iterate_nonzero_words(value, signal.word_width):
        yield f"[{index:0{index_width}b}] {word:0{signal.word_width}b}"


def _make_unique(name: str, line_id: int, used_names: set[str]) -> str:
    while name in used_names:
        name += f"_{line_id}"
    used_names.add(name)
    return name


class _Translator:
    def __init__(self, lines: dict[int, Line]) -> None:
        self._lines, self._builder = lines, NodeBuilder()
        self._inits, self._nexts = (
            {line.args[0]: line.args[1] for line in lines.values() if line.op == op}
            for op in ("init", "next")
        )
        self._nodes: dict[int, int] = {}
        self._registers: dict[int, State] = {}
        self._is_first_frame = self._builder.add_leaf(ops.STATE, 1)
        self._monitors = [create_register(self._is_first_frame, self._builder.add_constant(0, 1), 1, 1)]

    def build_system(self) -> TransitionSystem:
        for line_id, line in self._lines.items():
            if line.op not in ("init", "next", *STATEMENTS):
                self._translate_cone(line_id)
        leaves = {line_id: line for line_id, line in self._lines.items() if line.op in ("input", "state")}
        outputs = {line_id: line for line_id, line in self._lines.items() if line.op == "output"}
        used_names: set[str] = set()
        signals = {
            line_id: self._create_signal(
                line_id, _make_unique(line.symbol or f"n{line_id}", line_id, used_names)
            )
            for line_id, line in (leaves | outputs).items()
        }
        states = [
            register._replace(next=self._get_node(self._nexts[line_id]), name=signals[line_id].name)
            for line_id, register in self._registers.items()
        ]
        layout = [
            [line.op, line.symbol, line_id in self._inits, line_id in self._nexts]
            for line_id, line in leaves.items()
        ]
        statements = [*self._translate_statements()]
        return TransitionSystem(
            self._builder.nodes,
            states + self._monitors,
            statements,
            [*signals.values()],
            {_LAYOUT_KEY: layout},
        )

    def _get_node(self, operand: int) -> int:
        return (
            self._nodes[operand]
            if operand > 0
            else self._builder.add_operation(ops.NOT, self._nodes[-operand])
        )

    def _translate_cone(self, root_id: int) -> None:
        """Translate in depth-first order: a state's `init` may be defined after the state."""
        path = {} if root_id in self._nodes else {root_id: None}
        while path:
            line = self._lines[line_id := next(reversed(path))]
            operands = [self._inits[line_id]] if line_id in self._inits else line.args
            missing_id = next((abs(arg) for arg in operands if abs(arg) not in self._nodes), None)
            if missing_id is None:
                self._nodes[path.popitem()[0]] = self._translate_line(
                    line_id, [*map(self._get_node, operands)]
                )
            elif missing_id in path:
                raise InputError(
                    f"the initial value of {missing_id} depends on itself", self._lines[missing_id].number
                )
            else:
                path[missing_id] = None

    def _translate_line(self, line_id: int, args: list[int]) -> int:
        builder, (op, sort, _, value, _, _) = self._builder, self._lines[line_id]
        match op:
            case "const":
                return builder.add_constant(value, sort.width)
            case "input":
                return builder.add_leaf(ops.INPUT, sort.width)
            case "state":
                return self._translate_state(
                    line_id, sort, self._expand_init(args[0], sort) if args else None
                )
            case "slice":
                return builder.extract_bits(args[0], value, sort.width)
            case "uext" | "sext":
                return builder.resize_word(args[0], sort.width, signed=op == "sext")
            case "read":
                return builder.add_node(ops.READ, sort.width, 0, args)
        return LOWERINGS[op](builder, *args)

    def _translate_state(self, line_id: int, sort: Sort, init: int | None) -> int:
        """A state with no `next` is an input. A register's own initial value can only be a constant."""
        builder, has_next = self._builder, line_id in self._nexts
        leaf = builder.add_leaf(ops.STATE if has_next else ops.INPUT, sort.width)
        if has_next:
            initial = None if init is None else builder.get_constant(init)
            known = 0 if initial is None else (1 << sort.width) - 1
            word_width = sort.word_width if sort.index_width else 0
            self._registers[line_id] = State(leaf, leaf, initial or 0, known, word_width, "", 0)
            if known:
                return leaf
        return leaf if init is None else builder.add_operation(ops.ITE, self._is_first_frame, init, leaf)

    def _expand_init(self, init: int, sort: Sort) -> int:
        """Replicate a word over an array. Fold constant writes to every index, which is Yosys's encoding."""
        builder = self._builder
        while builder.get_width(init) < sort.width:
            init = builder.add_operation(ops.CONCAT, init, init)
        words: dict[int, int] = {}
        array = init
        while builder.nodes[array][0] == ops.WRITE:
            array, index, data, _ = builder.nodes[array][3]
            address, word = builder.get_constant(index), builder.get_constant(data)
            if address is None or word is None:
                break
            words.setdefault(address, word)
        if len(words) < 1 << sort.index_width:
            return init
        contents = ops.join_bits(
            [words[address] for address in sorted(words)], [sort.word_width] * len(words)
        )
        return builder.add_constant(contents, sort.width)

    def _create_signal(self, line_id: int, name: str) -> Signal:
        line = self._lines[line_id]
        source_id = line.args[0] if line.args else line_id
        word_width, index_width = self._lines[abs(source_id)].sort
        role = "register" if line.op == "state" else line.op
        return Signal(
            [name],
            self._get_node(source_id),
            # Every bit of an input port is blasted, whether or not it is read.
            "wire" if index_width and role == "input" else role,
            [word_width - 1, 0] if word_width > 1 else [],
            [[(1 << index_width) - 1, 0]] if index_width else [],
        )

    def _translate_statements(self) -> Iterator[Statement]:
        used_names: set[str] = set()
        for op, kind in _STATEMENT_KINDS.items():
            lines = [(line_id, line) for line_id, line in self._lines.items() if line.op == op]
            for index, (line_id, line) in enumerate(lines):
                conditions = [*map(self._get_node, line.args)]
                node = conditions[0] if len(conditions) == 1 else self._monitor_conditions(conditions)
                name = _make_unique(line.symbol or f"{op[0]}{index}", line_id, used_names)
                yield Statement(kind, node, name, "", line.number, False)

    def _monitor_conditions(self, conditions: list[int]) -> int:
        """Return a node that holds infinitely often if and only if each of `conditions` does."""
        builder = self._builder
        flags = [builder.add_leaf(ops.STATE, 1) for _ in conditions]
        visited = [builder.add_operation(ops.OR, *pair) for pair in zip(flags, conditions, strict=True)]
        all_visited = builder.reduce_bits(ops.AND, visited)
        self._monitors += [
            create_register(
                flag,
                builder.add_operation(ops.AND, is_visited, builder.add_operation(ops.NOT, all_visited)),
                0,
                1,
            )
            for flag, is_visited in zip(flags, visited, strict=True)
        ]
        return all_visited
