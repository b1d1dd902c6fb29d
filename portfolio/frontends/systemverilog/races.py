"""The values that a clocked process reads at its edge. Racing processes run in nondeterministic order."""

from functools import cached_property, partial

from portfolio.frontends.systemverilog.events import Events
from portfolio.frontends.systemverilog.linking import AssumingLinker, Linker
from portfolio.frontends.systemverilog.netlist import (
    Cutpoint,
    Netlist,
    Process,
    SourceWarning,
    Storage,
    create_input,
    defer_term,
)
from portfolio.wordlevel.terms import Term, branch


class Races:
    def __init__(self, netlist: Netlist, events: Events, settled: Linker) -> None:
        self._netlist, self._events, self._settled = netlist, events, settled
        self._views: dict[tuple[Process | None, Term], Linker] = {}
        self._choices: dict[tuple[Process | None, Process | None], Term] = {}
        self._active_writers: set[Process] = set()

    def read_at_edge(self, term: Term, process: Process) -> Term:
        """`process` reads its post-edge clock, and possibly the blocking assignments of other processes."""
        if not self._writers and not self._events.is_multiclock:
            return term
        return defer_term(term.width, lambda _: self._get_view(process).link_term(term))

    def get_order_condition(self, writer: Process | None, reader: Process | None) -> Term:
        """Return whether `writer` runs first in this frame."""
        return self._choices.setdefault((writer, reader), create_input(1))

    @cached_property
    def _writers(self) -> set[Process]:
        """The clocked processes with a blocking assignment that another process may read."""
        netlist = self._netlist
        multi_driven = [
            variable
            for variable in netlist.writer_reads
            if len({driver.process for driver in variable.drivers}) > 1
        ]
        drivers = [
            driver for variable in (*netlist.shared_reads, *multi_driven) for driver in variable.drivers
        ]
        return {driver.get_process() for driver in drivers if driver.blocking}

    def _get_view(self, process: Process) -> Linker:
        # Each reader has its own order relative to a writer. With no writer, all can share one view.
        key = reader, clock = process if self._writers else None, self._link_clock(process)
        if key not in self._views:
            read_storage = partial(self._read_storage, reader, clock)
            is_clock_readable = self._events.is_multiclock and self._events.get_tick(process)
            self._views[key] = (
                AssumingLinker(read_storage, clock, self._settled)
                if is_clock_readable
                else Linker(read_storage, self._settled)
            )
        return self._views[key]

    def _link_clock(self, process: Process) -> Term:
        return self._settled.link_term(self._events.get_clock(process).level)

    def _read_storage(self, reader: Process | None, clock: Term, storage: Storage) -> Term:
        if type(storage) is Cutpoint and self._writers - {reader}:
            return storage.create_value()
        old_value = self._settled.read_storage(storage)
        if len(storage.drivers) != 1 or not (driver := storage.drivers[0]).blocking:
            return old_value
        writer = driver.get_process()
        if writer is reader or self._link_clock(writer) is not clock:
            return old_value
        cause = (
            "is assigned with = and read by another clocked block, which may read the old or the new value"
        )
        self._netlist.warnings.append(SourceWarning(f"{storage.variable.name} {cause}", driver.location))
        # The writer may itself run after other processes, unless the order is cyclic.
        if writer in self._active_writers:
            new_value = self._settled.link_term(driver.blocking)
        else:
            self._active_writers.add(writer)
            try:
                new_value = Linker(partial(self._read_storage, writer, clock), self._settled).link_term(
                    driver.blocking
                )
            finally:
                self._active_writers.remove(writer)
        return branch(self.get_order_condition(writer, reader), new_value, old_value)
