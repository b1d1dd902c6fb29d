"""Writes a trace as a SystemVerilog testbench that replays it.

Frame N starts at time 10 * N, as in the waveform. Clocks change by blocking assignment and data by
nonblocking assignment, so an edge samples the previous frame, and data changes together with the registers.
"""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, TextIO

from portfolio.client.waveforms import FRAME_NANOSECONDS, TraceSignal

MODULE_NAME = "portfolio_testbench"
INSTANCE_NAME = "dut"

_HALF_FRAME = FRAME_NANOSECONDS // 2
_IDENTIFIER = re.compile(r"[A-Za-z_][\w$]*", re.ASCII)
_LAST_INDEX = re.compile(r"(.+)\[(-?\d+)\]")
_HEADER = f"""\
// Replays a trace. DESIGN stands for the design's files, macros and include directories.
//   $ iverilog -g2012 -DFORMAL -s {MODULE_NAME} -o replay DESIGN {{file}} && vvp replay
//   $ verilator --binary --assert -Wno-fatal -DFORMAL --top {MODULE_NAME} -o replay \
DESIGN {{file}} && obj_dir/replay
// Cycle N starts at time {FRAME_NANOSECONDS} * N. With one clock, it is sampled at the start of cycle N + 1.
"""


def write_testbench(
    file: TextIO, top: dict[str, Any], signals: Sequence[TraceSignal], frames: Sequence[dict[str, int]]
) -> None:
    """`top` is from `frontends.systemverilog.top_ports`."""
    path = str(getattr(file, "name", ""))
    file.write(
        _HEADER.format(file=shlex.quote(path) if re.fullmatch(r"[\w ./+-]+", path, re.ASCII) else "FILE")
    )
    file.writelines(f"{line}\n" for line in _Testbench(top, signals, frames).generate_lines())


def format_reference(path: Sequence[str], escaped_names: Collection[str]) -> str:
    """Return a hierarchical name. Each part of `path` is an identifier, with any indices after it."""
    parts = []
    for part in path:
        name, indices = _split_indices(part, escaped_names)
        parts.append(_format_identifier(name, escaped_names) + "".join(f"[{index}]" for index in indices))
    return ".".join(parts)


def _format_identifier(name: str, escaped_names: Collection[str]) -> str:
    return name if _IDENTIFIER.fullmatch(name) and name not in escaped_names else f"\\{name} "


def _split_indices(part: str, escaped_names: Collection[str]) -> tuple[str, list[int]]:
    indices: list[int] = []
    while part not in escaped_names and (match := _LAST_INDEX.fullmatch(part)):
        part, indices = match[1], [int(match[2]), *indices]
    return part, indices


def _format_literal(value: int, width: int) -> str:
    return f"{width}'h{value & (1 << width) - 1:x}"


def _format_range(width: int) -> str:
    return f"[{width - 1}:0] " if width > 1 else ""


class _Testbench:
    """Each word that the testbench drives has a dedicated variable."""

    def __init__(
        self, top: dict[str, Any], signals: Sequence[TraceSignal], frames: Sequence[dict[str, int]]
    ) -> None:
        self._top, self._frames = top, frames
        self._escaped_names = set(top["escaped"])
        self._ports = {port["name"]: port for port in top["ports"]}
        self._used_names = {INSTANCE_NAME, top["module"], *(port.get("interface") for port in top["ports"])}
        self._declarations: list[str] = []
        self._initial_statements: list[str] = []
        self._connections: dict[str, str] = {}
        self._variables: dict[str, tuple[str, int]] = {}
        """For each driven word: the name and the width of its variable."""

        self._clock_bits: dict[str, dict[int, int]] = {}
        for name, index, active_level in top["clock_bits"]:
            self._clock_bits.setdefault(name, {})[index] = active_level
        self._clock_names: set[str] = set()
        self._enables: dict[str, tuple[str, str]] = {}
        """For the enable of an inout port's driver: the names of the drive and of the resolved signal."""

        for signal in signals:
            self._add_signal(signal)

    def generate_lines(self) -> Iterator[str]:
        yield f"module {MODULE_NAME};"
        yield from (f"  // verilator lint_off {code}" for code in ("ASSIGNIN", "ENUMVALUE"))
        instance = self._format_instance()
        yield from (f"  {line}" for line in self._declarations)
        yield from ("", instance, "", "  initial begin  // Cycle 0")
        yield from (f"    {line}" for line in self._initial_statements)
        yield from ("  end", "", "  // Not `initial`, where some simulators treat <= as =.", "  always begin")
        yield from (f"    {line}" for line in self._generate_stimulus())
        yield from ("  end", "endmodule")

    def _add_signal(self, signal: TraceSignal) -> None:
        name, indices = self._find_variable(signal)
        if name in self._top["hidden"]:
            return
        port = self._ports.get(_split_indices(signal.path[0], self._escaped_names)[0])
        if signal.role == "input" and port is None:
            self._drive_inout(signal)
        elif signal.role in ("input", "free") or signal.name in self._clock_bits:
            self._drive_word(signal, name, port)
        elif (register := self._top["uninitialized"].get(name)) and _is_uninitialized(register, indices):
            self._initialize_register(signal, register, self._format_target(signal, port))

    def _initialize_register(self, signal: TraceSignal, register: dict[str, Any], reference: str) -> None:
        value = _format_literal(self._frames[0][signal.name], signal.width)
        if register["has_continuous_driver"]:
            statement = f"force {reference} = {value}; release {reference};"
        elif register["is_enum"]:
            # An enum accepts an integer only as part of a concatenation.
            statement = f"begin logic padding; {{padding, {reference}}} = {value}; end"
        else:
            statement = f"{reference} = {value};"
        self._initial_statements.append(statement)

    def _find_variable(self, signal: TraceSignal) -> tuple[str, list[int]]:
        """Return the name of the variable of which `signal` is a word or a member, and the word's indices."""
        for prefix_length in range(1, len(signal.path) + 1):
            base_name, indices = _split_indices(signal.path[prefix_length - 1], self._escaped_names)
            name = ".".join((*signal.path[: prefix_length - 1], base_name))
            if any(name in self._top[key] for key in ("uninitialized", "free_arrays", "clocks")):
                break
        return name, indices

    def _drive_word(self, signal: TraceSignal, variable_name: str, port: dict[str, Any] | None) -> None:
        value = self._get_value(signal.name, 0)
        is_clock = signal.name in self._clock_bits or variable_name in self._top["clocks"]
        edge = None if is_clock else self._top["controls"].get(variable_name)
        if is_clock:
            self._clock_names.add(signal.name)
        # An asynchronous control that is active in frame 0 requires an edge, even in a two-state simulator.
        variable = self._declare_variable(
            signal.name, signal.width, {"posedge": 0, "negedge": 1}.get(edge or "", value)
        )
        literal = _format_literal(value, signal.width)
        if edge:
            self._initial_statements.append(f"{variable} = {literal};")
        elif not is_clock:
            # Initial blocks read the initialiser, but only a value change triggers `always @*`.
            self._initial_statements.append(f"{variable} = 'x; {variable} = {literal};")
        if port and port.get("role") == "input" and (port["type"] or not port["is_structure"]):
            if port["dimensions"] or port["type"]:
                self._declarations.append(f"assign {{{self._format_target(signal, port)}}} = {variable};")
            else:
                self._connections[port["name"]] = variable
        elif variable_name in self._top["free_arrays"]:
            # Icarus cannot force a word of a variable array.
            self._declarations.append(f"assign {self._format_target(signal, port)} = {variable};")
        else:
            self._initial_statements.append(f"force {self._format_target(signal, port)} = {variable};")

    def _drive_inout(self, signal: TraceSignal) -> None:
        """No strength is between pull and strong, so disable the driver on bits that the design overrides."""
        name, _, suffix = signal.path[0].rpartition("$in")
        port, width = self._ports[name], signal.width
        net = self._declare_port(port) + suffix
        enable_name = f"{signal.name} enable"
        self._enables[enable_name] = signal.name, name + suffix
        data = self._declare_variable(signal.name, width, self._get_value(signal.name, 0))
        enable = self._declare_variable(enable_name, width, self._get_value(enable_name, 0))
        selects = [f"[{index}]" for index in range(width)] if width > 1 else [""]
        drivers = [f"assign {net}{select} = {enable}{select} ? {data}{select} : 1'bz;" for select in selects]
        if not port["has_pull"]:
            # Verilator does not resolve strengths across ports.
            drivers = [
                "`ifdef VERILATOR",
                *drivers,
                "`else",
                f"assign (pull0, pull1) {net} = {data};",
                "`endif",
            ]
        self._declarations += drivers

    def _format_target(self, signal: TraceSignal, port: dict[str, Any] | None) -> str:
        """Return a reference to `signal` via the connection of `port`, or else via the DUT instance."""
        reference = format_reference(signal.path, self._escaped_names)
        if port and (
            "interface" in port or (port["role"] == "input" and (port["type"] or not port["is_structure"]))
        ):
            return self._declare_port(port) + reference.removeprefix(self._format_name(port["name"]))
        return f"{INSTANCE_NAME}.{reference}"

    def _declare_port(self, port: dict[str, Any]) -> str:
        """Return the name of the net, variable or interface instance that `port` connects to."""
        if port["name"] not in self._connections:
            self._connections[port["name"]] = name = self._allocate_name(f"{port['name']}_port")
            declarator = name + "".join(f" [{left}:{right}]" for left, right in port["dimensions"])
            if "interface" in port:
                self._declarations.append(f"{self._format_name(port['interface'])} {declarator} ();")
            elif port["type"] and port["role"] == "input":
                self._declarations.append(f"{'::'.join(map(self._format_name, port['type']))} {declarator};")
            else:
                self._declarations.append(f"wire {_format_range(port['width'])}{declarator};")
        return self._connections[port["name"]]

    def _declare_variable(self, signal_name: str, width: int, value: int) -> str:
        name = self._allocate_name(signal_name)
        self._variables[signal_name] = name, width
        self._declarations.append(f"logic {_format_range(width)}{name} = {_format_literal(value, width)};")
        return name

    def _allocate_name(self, source_name: str) -> str:
        name = (
            source_name
            if _IDENTIFIER.fullmatch(source_name)
            else "s_" + re.sub(r"\W", "_", source_name, flags=re.ASCII)
        )
        while name in self._used_names or name in self._escaped_names:
            name += "_"
        self._used_names.add(name)
        return name

    def _format_name(self, name: str) -> str:
        return _format_identifier(name, self._escaped_names)

    def _format_instance(self) -> str:
        for port in self._ports.values():
            if "interface" in port:
                self._declare_port(port)
        overrides = ", ".join(f".{name}({value})" for name, value in self._top["parameters"].items())
        connections = ",".join(
            f"\n    .{self._format_name(name)}({self._connections.get(name, '')})" for name in self._ports
        )
        module = self._format_name(self._top["module"]) + (f" #({overrides})" if overrides else "")
        return f"  {module} {INSTANCE_NAME} ({connections}\n  );"

    def _get_value(self, name: str, frame: int) -> int:
        """Return `name`'s value at `frame`. A per-frame clock starts active, except in frame 0."""
        values = self._frames[frame]
        if name in self._enables:
            drive, resolved = self._enables[name]
            return ~(values[drive] ^ values[resolved])
        value = values[name]
        for index, active_level in self._clock_bits.get(name, {}).items():
            value = value & ~(1 << index) | (active_level if frame else 1 - active_level) << index
        return value

    def _generate_stimulus(self) -> Iterator[str]:
        for frame in range(1, len(self._frames)):
            yield from self._generate_edge(f"Cycle {frame}")
            if self._clock_bits and not self._clock_names.issubset(self._clock_bits):
                # The global clock samples the other clocks before they change.
                yield "#0;"
            for name, (variable, width) in self._variables.items():
                value = self._get_value(name, frame)
                clock_mask = sum(1 << index for index in self._clock_bits.get(name, ()))
                if (value ^ self._get_value(name, frame - 1)) & ~clock_mask:
                    operator = "=" if name in self._clock_names and not clock_mask else "<="
                    yield f"{variable} {operator} {_format_literal(value, width)};"
        yield from self._generate_edge("The end of the last cycle")
        yield f'#1 $display("{MODULE_NAME}: replayed cycles 0 to {len(self._frames) - 1}");'
        yield "$finish;"
        yield f"#{FRAME_NANOSECONDS};"

    def _generate_edge(self, comment: str) -> Iterator[str]:
        for is_active in (False, True):
            assignments = [
                f"{variable}{f'[{index}]' if width > 1 else ''} = {int(active_level == is_active)};"
                for name, bits in self._clock_bits.items()
                for variable, width in [self._variables[name]]
                for index, active_level in bits.items()
            ]
            yield " ".join([f"#{_HALF_FRAME};", *assignments]) + (f"  // {comment}" if is_active else "")


def _is_uninitialized(register: Mapping[str, Any], indices: Sequence[int]) -> bool:
    word_index = 0
    for (left, right), index in zip(register["dimensions"], indices, strict=False):
        word_index = word_index * (abs(left - right) + 1) + abs(index - right)
    return any(start <= word_index < end for start, end in register["words"])
