"""Checks that a design fits the model of one clock, in which a frame is a cycle."""

from collections.abc import Collection

from portfolio.frontends.systemverilog.errors import SourceError
from portfolio.frontends.systemverilog.netlist import (
    ABSTRACT,
    UNDEFINED,
    UNDRIVEN,
    Netlist,
    Process,
    SourceWarning,
)
from portfolio.frontends.systemverilog.registers import Registers
from portfolio.wordlevel.operators import CONST, EXTRACT, INPUT, NOT
from portfolio.wordlevel.terms import Term, not_


class Clocks:
    def __init__(self, netlist: Netlist, registers: Registers) -> None:
        self._netlist, self._registers = netlist, registers
        self.levels: dict[Term, Process] = {}
        """Each distinct clock, as the linked bit that rises at its edge, with one process that it clocks."""

        for process in netlist.clocked_processes:
            level = registers.settled.link_term(registers.events.get_clock(process).level)
            if level.op is CONST:
                cause = f"the clock {self._get_name(process)} is constant, so the block is never triggered"
                netlist.warnings.append(SourceWarning(cause, process.location))
            elif _get_bit(level) is not netlist.global_clock:
                self.levels.setdefault(level, process)

    def require_one_clock(self, allows_several_inputs: bool) -> None:
        for level, process in self.levels.items():
            bit, name = _get_bit(level), self._get_name(process)
            source = bit.args[0] if bit.op is EXTRACT else bit
            if source.op is ABSTRACT:
                raise SourceError(
                    f"the clock {name} comes from the black box or cutpoint {source.value}, "
                    "which requires --multiclock",
                    process.location,
                )
            if source.op not in (INPUT, UNDEFINED, UNDRIVEN):
                raise SourceError(
                    f"the clock {name} is gated or derived, which requires --multiclock", process.location
                )
            if not_(level) in self.levels:
                raise SourceError(
                    f"both edges of the clock {name} are used, which requires --multiclock", process.location
                )
        if len(self.levels) > 1 and not allows_several_inputs:
            processes = list(self.levels.values())
            names = ", ".join(sorted(map(self._get_name, processes)))
            raise SourceError(f"several clocks require --multiclock: {names}", processes[1].location)

    def require_no_data_reads(self, cone: Collection[Term], roots: Collection[Term]) -> None:
        """A clock has no value within a frame, so it must not be in the cone of influence."""
        if self._netlist.global_clock in cone:
            raise SourceError("the global clock is read as data, which is not supported")
        for level, process in () if self._registers.events.is_multiclock else self.levels.items():
            bit = _get_bit(level)
            is_read = bit in cone
            if bit.op is EXTRACT and (port := bit.args[0]) in cone:
                is_read = port in roots or any(
                    port in term.args and (term.op is not EXTRACT or 0 <= bit.value - term.value < term.width)
                    for term in cone
                )
            if is_read:
                cause = (
                    f"the clock {self._get_name(process)} is also read as data, which requires --multiclock"
                )
                raise SourceError(cause, process.location)

    def get_role(self, term: Term) -> str | None:
        """Return which edge of this signal starts a frame, if it is the clock."""
        if term is self._netlist.global_clock:
            return "posedge"
        if self._registers.events.is_multiclock or term.width > 1:
            return None
        return "posedge" if term in self.levels else "negedge" if not_(term) in self.levels else None

    def _get_name(self, process: Process) -> str:
        text = str(self._registers.events.get_clock(process).control.expr.syntax).strip()
        return ".".join((*process.scope, text))


def _get_bit(level: Term) -> Term:
    return level.args[0] if level.op is NOT else level
