"""A property's verdict, with its trace as values, an AIGER witness, a VCD or a testbench."""

import json
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any, TextIO

from portfolio.client.waveforms import TraceSignal, write_vcd
from portfolio_protocol.frames import Header
from portfolio_protocol.witnesses import unpack_witness


class Property:
    """The fields are those of `--json`, which `docs/hardware.md` describes."""

    def __init__(self, fields: Header, frames: list[bytes]) -> None:
        self.name: str = fields["name"]
        self.kind: str = fields["kind"]
        self.status: str = fields["status"]
        self.engine: str | None = fields["engine"]
        self.checked: bool = fields["checked"]
        self.cached: bool = fields["cached"]
        self.file: str | None = fields.get("file")
        self.line: int | None = fields.get("line")
        self.depth: int | None = fields.get("depth")
        self.safe_depth: int | None = fields.get("safe_depth")
        self.induction_depth: int | None = fields.get("induction_depth")
        self.longest_path: str | None = fields.get("longest_path")
        self.seconds: float | None = fields.get("seconds")
        self.cpu_seconds: float | None = fields.get("cpu_seconds")
        self.loop: int | None = fields.get("loop")
        self.message: str | None = fields.get("message")
        self.differing: list[str] | None = fields.get("differing")
        self.abstractions: list[str] | None = None if self.depth is None else fields.get("abstractions")
        """The black boxes and cutpoints that a failure or a reached cover may be due to."""
        self.assumptions: list[str] | None = fields.get("assumptions")
        self.inputs: dict[str, list[int]] | None = fields.get("inputs")
        self.minimal: bool | None = fields.get("minimal")
        self.verdict: str | None = fields.get("verdict")
        """`assumptions`, `inputs`, `minimal` and `verdict` are set by `explain`."""
        self._frames = dict(zip(fields["frames"], frames, strict=True))

    @property
    def witness(self) -> str | None:
        """The trace in the witness format of AIGER or, for a BTOR2 input, of BTOR2."""
        return unpack_witness(self._frames["witness"]).decode() if "witness" in self._frames else None

    @property
    def certificate(self) -> tuple[bytes, bytes] | None:
        """For a pass under `proof`: the model and the invariant, for `portfolio.formats.certificates`."""
        return (self._frames["model"], self._frames["invariant"]) if "invariant" in self._frames else None

    @cached_property
    def signals(self) -> list[tuple[str, int, str]]:
        """The name, width and role of each signal."""
        return [signal[:3] for signal in self._signals]

    @cached_property
    def trace(self) -> list[dict[str, int]] | None:
        """For each frame, the value of each signal."""
        return None if self.depth is None else [*self.generate_trace()]

    def generate_trace(self) -> Iterator[dict[str, int]]:
        """Yield the frames of `trace` or, if there is no verdict, of the counterexample to induction."""
        if (last_frame := self.induction_depth if self.depth is None else self.depth) is None:
            return
        data = self._frames["values"]
        frame_bytes = len(data) // (last_frame + 1)
        for offset in range(0, len(data), frame_bytes):
            digits, values = (
                f"{int.from_bytes(data[offset : offset + frame_bytes], 'little'):0{8 * frame_bytes}b}",
                {},
            )
            bit_end = len(digits)
            for name, width, _, _, _ in self._signals:
                values[name], bit_end = int(digits[bit_end - width : bit_end], 2), bit_end - width
            yield values

    @property
    def has_testbench(self) -> bool:
        """Whether the property has a trace of a Verilog design."""
        return "top" in self._frames and self.depth is not None

    def write_vcd(self, file: TextIO) -> None:
        """Write the trace as VCD. Each frame lasts 10 ns, and starts at the active clock edge."""
        module = json.loads(self._frames["top"])["module"] if "top" in self._frames else "top"
        write_vcd(file, module, self._signals, self.generate_trace())

    def write_testbench(self, file: TextIO) -> None:
        """Write a SystemVerilog module that replays the trace on the design."""
        from portfolio.client.testbenches import write_testbench

        if not self.has_testbench:
            raise ValueError(
                f"cannot write a testbench: property {self.name} has no trace of a Verilog design"
            )
        write_testbench(file, json.loads(self._frames["top"]), self._signals, self.trace or ())

    @property
    def _signals(self) -> tuple[TraceSignal, ...]:
        return _parse_signals(self._frames.get("signals", b"[]"))

    def to_json(self, trace: bool = True) -> dict[str, Any]:
        required_fields = {
            key: getattr(self, key)
            for key in ("name", "kind", "status", "depth", "engine", "checked", "cached")
        }
        optional_keys = ["file", "line", "message", "safe_depth", "loop", "differing", "abstractions"]
        optional_keys += ["induction_depth", "longest_path", "seconds", "cpu_seconds"]
        optional_keys += ["assumptions", "inputs", "minimal", "verdict", *(["trace", "witness"] * trace)]
        return required_fields | {
            key: value for key in optional_keys if (value := getattr(self, key)) is not None
        }

    def __repr__(self) -> str:
        return f"<Property {self.name}: {self.status}>"


@lru_cache(maxsize=1)
def _parse_signals(frame: bytes) -> tuple[TraceSignal, ...]:
    """The traces of one design have the same table."""
    return tuple(map(TraceSignal.from_row, json.loads(frame)))
