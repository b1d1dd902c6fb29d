"""Writes a trace as a value change dump."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TextIO

FRAME_NANOSECONDS = 10


class TraceSignal(NamedTuple):
    name: str
    width: int
    role: str
    path: Sequence[str]
    bit_range: Sequence[int] = ()

    @classmethod
    def from_row(cls, row: list[Any]) -> "TraceSignal":
        """An AIGER signal has only the first three fields."""
        return cls(*row) if len(row) > 3 else cls(row[0], row[1], row[2], row[0].split("."))

    @property
    def is_clock(self) -> bool:
        return self.role.endswith("edge") and self.width == 1


def write_vcd(
    file: TextIO, module: str, signals: Sequence[TraceSignal], frames: Iterable[dict[str, int]]
) -> None:
    """A frame starts with the clock's active edge."""
    from vcd import VCDWriter

    with VCDWriter(file, timescale="1 ns", date="", check_values=False) as writer:
        variables, clocks, used_paths = {}, {}, set()
        for signal in signals:
            path = tuple(re.sub(r"[^!-~]|^\$", "_", part) or "_" for part in (module, *signal.path))
            while path in used_paths:
                path = (*path[:-1], f"{path[-1]}_")
            used_paths.add(path)
            reference = path[-1] + (" [{}:{}]".format(*signal.bit_range) if signal.bit_range else "")
            variable = writer.register_var(
                path[:-1], reference, "reg" if signal.role == "register" else "wire", signal.width
            )
            if signal.is_clock:
                clocks[variable] = signal.role == "posedge"
            else:
                variables[signal.name] = variable
        time = 0
        for values in frames:
            for name, variable in variables.items():
                writer.change(variable, time, values[name])
            for is_second_half in (False, True):
                for variable, is_rising in clocks.items():
                    writer.change(
                        variable, time + is_second_half * FRAME_NANOSECONDS // 2, is_rising != is_second_half
                    )
            time += FRAME_NANOSECONDS
        writer.close(time)
