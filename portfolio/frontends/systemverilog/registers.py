"""Clocks, registers, latches and initial values.

With one clock, a frame is one of its cycles: the inputs change, asynchronous controls act, logic settles,
and the clock edge gives the next frame. With `multiclock`, a clock is a signal like any other, and a
register takes the value that its input had in the frame before the edge.
"""

from functools import cache, partial

from portfolio.frontends.systemverilog.drivers import get_declared_value, get_initial_value
from portfolio.frontends.systemverilog.errors import SourceError
from portfolio.frontends.systemverilog.events import Events
from portfolio.frontends.systemverilog.linking import AssumingLinker, Linker
from portfolio.frontends.systemverilog.netlist import (
    HIGH_Z,
    UNDEFINED,
    Cutpoint,
    Driver,
    Event,
    Netlist,
    Process,
    SourceWarning,
    StateVariable,
    Storage,
    Variable,
    create_input,
    create_undefined,
    defer_term,
)
from portfolio.frontends.systemverilog.races import Races
from portfolio.wordlevel.operators import CONCAT, CONST, EXTRACT, INPUT, WRITE
from portfolio.wordlevel.terms import (
    FALSE,
    TRUE,
    Term,
    and_,
    branch,
    concat,
    extract,
    gate_mask,
    get_constant_bits,
    sort_topologically,
    splice_bits,
    substitute_leaves,
    write,
)

_LAST_RANK = 1 << 30


class Registers:
    def __init__(self, netlist: Netlist, is_multiclock: bool) -> None:
        self._netlist = netlist
        self.stored = Linker(self._read_stored_value)
        """The view at the start of a frame."""

        self._views = {0: self.stored}
        self.settled = self._get_view(_LAST_RANK)
        """The view after the frame's asynchronous controls and, with `multiclock`, its clock edges."""

        self.events = Events(netlist, is_multiclock, self.stored, self.settled)
        self.races = Races(netlist, self.events, self.settled)
        self._initial = Linker(self._read_declared_value)
        self._states: dict[Storage, Term] = {}
        self._event_views: dict[tuple[int, Term], Linker] = {}
        self._initial_values: dict[Variable, Term] = {}

    def get_event_view(self, event: Event, is_clock: bool = False) -> Linker:
        """Return the view of a process that this event has just triggered."""
        rank = self.events.get_rank(event, is_clock)
        view = self._get_view(rank)
        if (key := (rank, view.link_term(event.level))) not in self._event_views:
            self._event_views[key] = AssumingLinker(view.read_storage, key[1])
        return self._event_views[key]

    def sample_at_tick(self, term: Term, process: Process, initial: int | None = None) -> Term:
        """With `multiclock`: return the value that `term` has for a process in the frame of its clock edge.

        A register-driven clock follows other register updates in simulation, but may not in hardware.
        """
        if term.op is CONST:
            return term
        sampled_value, clock = (
            self.events.get_delayed_term(self.races.read_at_edge(term, process), initial),
            self.events.get_clock(process),
        )
        rank = self.events.get_rank(clock, is_clock=True)
        if not rank or self._get_view(rank).link_term(term) is self.stored.link_term(term):
            return sampled_value
        cause = (
            "the clock is driven by a register, so the block may read old or new values of other registers"
        )
        self._netlist.warnings.append(SourceWarning(cause, process.location))
        return branch(
            self.races.get_order_condition(process, process),
            self.get_event_view(clock, True).link_term(term),
            sampled_value,
        )

    def _get_view(self, rank: int) -> Linker:
        """Return the view after the events of lower rank."""
        if rank not in self._views:
            self._views[rank] = Linker(cache(partial(self._read_after_events, rank)))
        return self._views[rank]

    def _read_declared_value(self, storage: Storage) -> Term:
        """Initial blocks run in any order, so a value that another block assigns is undefined."""
        if storage.variable.initial_drivers or type(storage) is Cutpoint:
            return create_undefined(storage.term.width)
        value = self._initial.link_term(get_declared_value(storage.variable))
        return extract(value, storage.offset, storage.term.width)

    def _link_initial_value(self, storage: Storage) -> Term:
        variable = storage.variable
        if variable not in self._initial_values:
            self._initial_values[variable] = get_initial_value(variable)
        value = extract(
            self._initial.link_term(self._initial_values[variable]), storage.offset, storage.term.width
        )
        if value.op is not CONST and any(term.op is INPUT for term in sort_topologically([value])):
            raise SourceError(f"the initial value of {variable.name} depends on an input", variable.location)
        return value

    def _read_stored_value(self, storage: Storage) -> Term:
        if storage not in self._states:
            self._states[storage] = self._create_state(storage)
        return self._states[storage]

    def _create_state(self, storage: Storage) -> Term:
        if type(storage) is Cutpoint:
            return storage.create_value()
        variable, width = storage.variable, storage.term.width
        initial = self._link_initial_value(storage)
        parts = initial.args if initial.op is CONCAT else (initial,)
        is_simple = all(
            (part.args[0] if part.op is EXTRACT else part).op in (CONST, UNDEFINED, HIGH_Z) for part in parts
        )
        # An undriven x is free in each frame, but a memory retains its contents.
        if not storage.is_driven and (initial.op is CONST or (is_simple and not variable.is_array)):
            return initial
        name = "" if variable.is_sampled else variable.name
        state = StateVariable(width, *get_constant_bits(initial), name, storage.offset)
        state.can_be_unknown, state.storage = True, storage
        if (
            variable.is_array
            and width > variable.cell_width
            and not (width | storage.offset) % variable.cell_width
        ):
            state.word_width = variable.cell_width
        state.next = defer_term(width, lambda _: self.settled.link_term(self._get_next_state(storage)))
        return state.term if is_simple else branch(self._netlist.first_frame, initial, state.term)

    def _read_after_events(self, rank: int, storage: Storage) -> Term:
        if type(storage) is Cutpoint:
            return storage.create_value()
        value, events, triggered = self._read_stored_value(storage), self.events, []
        for driver in storage.drivers:
            process = driver.get_process()
            is_due = rank == _LAST_RANK or events.get_rank(events.get_clock(process), is_clock=True) < rank
            if is_due and (tick := events.get_tick(process)) not in (None, FALSE):
                triggered.append((driver, tick or FALSE))
        for driver, tick in _order_writers(triggered):
            value = self._apply_tick(storage, driver, tick, value)
        for driver in () if storage.variable.is_sampled else storage.drivers:
            for control in reversed(events.list_controls(driver.get_process())):
                if (
                    events.get_rank(control) < rank
                    and (level := self.settled.link_term(control.level)) is not FALSE
                ):
                    view = self.get_event_view(control)
                    load_value, old_value = view.link_term(driver.term), view.read_storage(storage)
                    value = _apply_control(value, old_value, load_value, level, events.get_edge(control))
        return value

    def _get_next_state(self, storage: Storage) -> Term:
        variable, width = storage.variable, storage.term.width
        value = current_value = extract(variable.term, storage.offset, width)
        active_writers = [
            (driver, TRUE) for driver in storage.drivers if self.events.get_tick(driver.get_process()) is None
        ]
        for driver, enable in _order_writers(active_writers):
            term = driver.term
            if driver.hold and value is not current_value:
                substitutions = {driver.hold.term: splice_bits(variable.term, storage.offset, value)}
                term = substitute_leaves(term, lambda leaf: substitutions.get(leaf, leaf))  # noqa: B023
            if not variable.is_sampled:
                term = self.races.read_at_edge(term, driver.get_process())
            value = branch(enable, term, value)
        return value

    def _apply_tick(self, storage: Storage, driver: Driver, tick: Term, old_value: Term) -> Term:
        """A memory's ports are delayed, which is far smaller than a delayed copy of the memory."""
        process, ports, term = driver.get_process(), [], driver.term
        if storage.variable.is_sampled:
            return branch(tick, self.events.get_delayed_term(term), old_value)
        while term.op is WRITE:
            term, *port = term.args
            ports.append(port)
        if driver.hold and term is extract(driver.hold.term, storage.offset, term.width):
            for port in reversed(ports):
                index, data, mask = (self.sample_at_tick(operand, process) for operand in port)
                old_value = write(old_value, index, data, gate_mask(mask, tick))
            return old_value
        if len(storage.drivers) > 1:
            raise SourceError(f"{storage.variable.name} has several drivers", driver.location)
        return branch(tick, self.sample_at_tick(driver.term, process), old_value)


def _order_writers(writers: list[tuple[Driver, Term]]) -> list[tuple[Driver, Term]]:
    """Any block may be the last to write a word, so each but the last may write again at the end."""
    return writers + [(driver, and_(enable, create_input(1))) for driver, enable in writers[:-1]]


def _apply_control(value: Term, stored_value: Term, load_value: Term, level: Term, edge: Term) -> Term:
    """A constant is loaded while `level` is active. Any other value is loaded only at `edge`."""
    parts, offset = [], 0
    for part in load_value.args if load_value.op is CONCAT else (load_value,):
        old_value = extract(value, offset, part.width)
        is_held = part is extract(stored_value, offset, part.width)
        parts.append(old_value if is_held else branch(level if part.op is CONST else edge, part, old_value))
        offset += part.width
    return concat(parts)
