"""Turns procedural blocks and continuous assignments into drivers."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from pyslang import ast

from portfolio.frontends.systemverilog.assertions import list_event_controls
from portfolio.frontends.systemverilog.calls import CallLowering
from portfolio.frontends.systemverilog.drivers import get_declared_value
from portfolio.frontends.systemverilog.errors import create_unsupported_error
from portfolio.frontends.systemverilog.netlist import (
    CLOCKED,
    COMBINATIONAL,
    INITIAL,
    STRONG,
    Driver,
    Path,
    Process,
    Segment,
    SensitivityGap,
    Signal,
    Storage,
    Variable,
)
from portfolio.frontends.systemverilog.reads import ReadLog, get_range_mask
from portfolio.frontends.systemverilog.selects import expand_steps
from portfolio.frontends.systemverilog.store import Target
from portfolio.wordlevel.operators import CONST
from portfolio.wordlevel.terms import Term, const, extract, get_runs

_Block = ast.ProceduralBlockKind
_CALL_ADVICE = (
    "only within a function or a task, so it is not in the implicit sensitivity list: pass it as an argument"
)

Range = tuple[int, int]


class ProcessLowering(CallLowering):
    def lower_block(self, block: ast.ProceduralBlockSymbol, scope: Path) -> Process:
        body, kind = block.body, block.procedureKind
        process = Process(INITIAL if kind is _Block.Initial else COMBINATIONAL, scope, block.location)
        self.begin_process(process)
        timing = None
        if kind is _Block.Always or kind is _Block.AlwaysFF:
            while type(body) is ast.BlockStatement and type(body.body) is ast.TimedStatement:
                body = body.body
            if type(body) is ast.InvalidStatement:
                raise create_unsupported_error(body)
            if type(body) is ast.TimedStatement:
                timing, body = body.timing, body.stmt
        if timing is None or type(timing) is ast.ImplicitEventControl:
            self.execute_statement(body)
            if timing is not None:
                self._check_call_reads()
            elif kind is _Block.Always and (self.blocking or self.nonblocking):
                raise create_unsupported_error(
                    block, "an always block with assignments must start with an event control"
                )
        else:
            self._lower_triggered_block(timing, body)
        self.end_process()
        return process

    def begin_continuous_assignment(self, scope: Path, location: Any) -> None:
        self.begin_process(Process(COMBINATIONAL, scope, location))

    def end_continuous_assignment(self) -> None:
        if len(self.reads.direct) != len(self.reads.variables):
            self._check_call_reads()
        self.end_process()

    def drive_target(
        self, left: ast.Expression, value: Term, strength: int = STRONG
    ) -> list[tuple[Variable, Driver]]:
        """Add continuous drivers, and return them."""
        location, new_drivers = self.process.location, []
        for (variable, offset, width, select_steps), data in self.split_assignment(left, value):
            parts = [(offset, data)]
            if select_steps:
                data, mask = expand_steps(data, const(-1, data.width), select_steps, width)
                if mask.op is not CONST:
                    raise create_unsupported_error(
                        left, "the target of a continuous assignment must have constant indices"
                    )
                parts = [
                    (offset + start, extract(data, start, run_width))
                    for start, run_width in get_runs(mask.value)
                ]
            if not isinstance(variable, Variable):
                raise create_unsupported_error(
                    left, f"this expression is not a valid assignment target: {type(left).__name__}"
                )
            for start, part in parts:
                variable.drivers.append(driver := Driver(start, part, location, None, None, strength))
                new_drivers.append((variable, driver))
        return new_drivers

    def end_process(self) -> None:
        process, store = self.process, self.store
        if self.locals:
            self.release_locals()
        for variable in self.reads.variables:
            (self.netlist.writer_reads if variable in self.blocking else self.netlist.shared_reads).add(
                variable
            )
        for variable, target in self.blocking.items():
            if nonblocking_target := self.nonblocking.get(variable):
                nonblocking_target.ranges |= target.ranges
                self._define_hold(target, _coalesce_ranges(nonblocking_target.ranges))
            else:
                self._add_drivers(target, self._define_hold(target, _coalesce_ranges(target.ranges)), None)
        for variable, target in self.nonblocking.items():
            ranges, hold, blocking_target = (
                _coalesce_ranges(target.ranges),
                target.hold,
                self.blocking.get(variable),
            )
            assert hold is not None
            if blocking_target is not None:
                hold.alias = store.read_bits(blocking_target, 0, variable.width)
            elif process.kind is CLOCKED:
                hold.alias = variable.term
            else:
                self._define_hold(target, ranges)
            self._add_drivers(target, ranges, None if blocking_target else hold)

    def _add_drivers(self, target: Target, ranges: list[Range], hold: Signal | None) -> None:
        variable, process, store = target.variable, self.process, self.store
        drivers = variable.initial_drivers if process.kind is INITIAL else variable.drivers
        blocking_target = self.blocking.get(variable) if process.kind is CLOCKED else None
        for bit_range in ranges:
            is_split = process.kind is not INITIAL and store.is_split(target, *bit_range)
            for offset, width in _split_cells(*bit_range, variable.cell_width) if is_split else [bit_range]:
                term = store.read_bits(target, offset, width)
                blocking = store.read_bits(blocking_target, offset, width) if blocking_target else None
                drivers.append(Driver(offset, term, process.location, process, hold, STRONG, blocking))

    def _define_hold(self, target: Target, ranges: list[Range]) -> list[Range]:
        if target.hold is not None:
            target.hold.get_segments = partial(
                _list_hold_segments, target.variable, ranges, self.process.kind
            )
        return ranges

    def _lower_triggered_block(self, timing: ast.TimingControl, body: ast.Statement) -> None:
        process, controls = self.process, list_event_controls(timing)
        process.events = process.clock_candidates = events = self.get_events(timing)
        sensitivity, self.reads = self.reads, ReadLog()
        if events:
            process.kind = CLOCKED
        check_count = len(self.netlist.checks)
        gates = [control.iffCondition for control in controls if control.iffCondition is not None]
        if gates and (len(controls) > 1 or not events):
            raise create_unsupported_error(timing, "`iff` is supported only on a block's single clock edge")
        if gates:
            process.gate = self.evaluate_condition(gates[0])
            self.execute_branches([(lambda: process.gate, lambda: self.execute_statement(body))])
        else:
            self.execute_statement(body)
        if not events:
            self._check_sensitivity(sensitivity, self.reads.variables, "but is not in the sensitivity list")
        elif self.blocking or self.nonblocking or len(self.netlist.checks) > check_count:
            self.netlist.clocked_processes.append(process)
        if len(events) > 1:
            process.read_terms = [variable.term for variable in self.reads.variables]
            process.clock_candidates = (
                tuple(event for event in events if not self.reads.overlaps_term(event.level)) or events
            )

    def _check_call_reads(self) -> None:
        self._check_sensitivity(ReadLog(), self.reads.variables.keys() - self.reads.direct, _CALL_ADVICE)

    def _check_sensitivity(self, sensitivity: ReadLog, variables: Iterable[Variable], cause: str) -> None:
        for variable in variables:
            target = self.blocking.get(variable)
            mask = self.reads.get_mask(variable, target.hold if target else None) & ~sensitivity.get_mask(
                variable
            )
            for bit_range in target.ranges if target else ():
                mask &= ~get_range_mask(*bit_range)
            self.netlist.sensitivity_gaps += [
                SensitivityGap(
                    extract(variable.term, *run),
                    f"{variable.path[-1]} is read {cause}",
                    self.process.location,
                )
                for run in get_runs(mask)
            ]


def _coalesce_ranges(ranges: set[Range]) -> list[Range]:
    merged_ranges: list[Range] = []
    for offset, width in sorted(ranges):
        if merged_ranges and offset <= sum(merged_ranges[-1]):
            start, merged_width = merged_ranges[-1]
            merged_ranges[-1] = start, max(merged_width, offset + width - start)
        else:
            merged_ranges.append((offset, width))
    return merged_ranges


def _split_cells(offset: int, width: int, cell_width: int) -> Iterator[Range]:
    end = offset + width
    while offset < end:
        yield offset, (slice_width := min(end, offset - offset % cell_width + cell_width) - offset)
        offset += slice_width


def _list_hold_segments(variable: Variable, ranges: list[Range], kind: str) -> list[Segment]:
    """On paths with no assignment, bits in `ranges` are latched and other bits read their drivers."""
    segments, end = [], 0
    for offset, width in [*ranges, (variable.width, 0)]:
        if offset > end:
            segments.append(Segment(end, extract(variable.term, end, offset - end)))
        if width and kind is INITIAL:
            segments.append(Segment(offset, extract(get_declared_value(variable), offset, width)))
        elif width:
            segments.append(Segment(offset, Storage(variable, offset, width, []).term))
        end = offset + width
    return segments
