"""Which of a process's events is its clock, when events occur, and in which order within a frame."""

from functools import cached_property

from portfolio.frontends.systemverilog.netlist import (
    ABSTRACT,
    Driver,
    Event,
    Netlist,
    Process,
    View,
    create_delay,
)
from portfolio.wordlevel.operators import CONST, INPUT, STATE
from portfolio.wordlevel.terms import FALSE, Term, and_, not_, sort_topologically


class Events:
    def __init__(self, netlist: Netlist, is_multiclock: bool, stored: View, settled: View) -> None:
        self._netlist, self.is_multiclock = netlist, is_multiclock
        self._stored, self._settled = stored, settled
        self._delays: dict[tuple[Term, int | None], Term] = {}
        self._clocks: dict[Process, Event] = {}
        self._ranks: dict[tuple[Term, bool], int] = {}

    def get_clock(self, process: Process) -> Event:
        """Among several candidates, prefer the clock of other processes, and then one that is not data."""
        candidates = process.clock_candidates
        if len(candidates) == 1:
            return candidates[0]
        if process not in self._clocks:
            link_term = self._stored.link_term
            data_cone = set(sort_topologically([link_term(term) for term in process.read_terms]))
            levels = [link_term(event.level) for event in candidates]
            scores = [
                (level not in self._plain_clocks, level in data_cone or not_(level) in data_cone)
                for level in levels
            ]
            self._clocks[process] = candidates[scores.index(min(scores))]
        return self._clocks[process]

    @cached_property
    def _plain_clocks(self) -> set[Term]:
        candidates = [process.clock_candidates for process in self._netlist.clocked_processes]
        return {self._stored.link_term(events[0].level) for events in candidates if len(events) == 1}

    def list_controls(self, process: Process) -> list[Event]:
        """Return the asynchronous controls, such as resets."""
        if len(process.events) < 2:
            return []
        return [event for event in process.events if event is not self.get_clock(process)]

    def get_tick(self, process: Process) -> Term | None:
        """Return the clock edge condition of `process`, or None if it is triggered in every frame."""
        level = self._settled.link_term(self.get_clock(process).level)
        if level.op is CONST:
            return FALSE
        return (
            and_(level, not_(self.get_delayed_term(level, 1))) if self._ticks_within_frame(process) else None
        )

    def get_edge(self, control: Event) -> Term:
        """A control that is active from the start has an edge in frame 0, as it does from x."""
        level = self._settled.link_term(control.level)
        return and_(level, not_(self.get_delayed_term(level, 0)))

    def get_delayed_term(self, term: Term, initial: int | None = None) -> Term:
        if (term, initial) not in self._delays:
            self._delays[term, initial] = create_delay(term, initial)
        return self._delays[term, initial]

    def get_rank(self, event: Event, is_clock: bool = False) -> int:
        """Return how many events of the same frame precede this one, each by changing a register.

        A clock that depends on an input, as a gated one does, is assumed to switch together with that input.
        """
        key = level, _ = self._stored.link_term(event.level), is_clock
        if key not in self._ranks:
            self._ranks[key] = 0
            leaves = sort_topologically([level])
            storages = [leaf.value.storage for leaf in leaves if leaf.op is STATE and leaf.value.storage]
            drivers = [driver for storage in storages for driver in storage.drivers]
            if is_clock:
                drivers = (
                    []
                    if any(leaf.op is INPUT for leaf in leaves)
                    else [driver for driver in drivers if driver.hold]
                )
            # A clock from a black box may come from a register in it.
            min_rank = int(is_clock and any(leaf.op is ABSTRACT for leaf in leaves))
            self._ranks[key] = max(
                (rank + 1 for driver in drivers for rank in self._list_ranks(driver)), default=min_rank
            )
        return self._ranks[key]

    def _list_ranks(self, driver: Driver) -> list[int]:
        process = driver.get_process()
        ranks = [self.get_rank(control) for control in self.list_controls(process)]
        if self._ticks_within_frame(process):
            ranks.append(self.get_rank(self.get_clock(process), is_clock=True))
        return ranks

    def _ticks_within_frame(self, process: Process) -> bool:
        if not self.is_multiclock:
            return False
        level = self._stored.link_term(self.get_clock(process).level)
        return self._netlist.global_clock not in (level, not_(level))
