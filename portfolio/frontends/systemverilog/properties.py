"""Turns the executions of assertions, assumptions and covers into the statements of a transition system."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from portfolio.frontends.systemverilog.netlist import (
    CLOCKED,
    INITIAL,
    Check,
    Netlist,
    StateVariable,
    create_delay,
    create_input,
)
from portfolio.frontends.systemverilog.options import Rule
from portfolio.frontends.systemverilog.registers import Registers
from portfolio.frontends.systemverilog.source_files import SourceMap
from portfolio.wordlevel.terms import FALSE, TRUE, Term, add, and_, branch, const, ite, not_, or_, ult

_DIGITS = re.compile(r"\d+")
_ORDER = "assert", "cover", "assume", "live", "fair"


class Property(NamedTuple):
    """As `wordlevel.system.Statement`, with a linked term."""

    kind: str
    term: Term
    name: str
    file: str
    line: int
    initial: bool


class PropertyBuilder:
    def __init__(
        self, netlist: Netlist, registers: Registers, source_map: SourceMap, rules: Sequence[Rule]
    ) -> None:
        self._netlist, self._registers, self._source_map, self._rules = netlist, registers, source_map, rules
        self._events = registers.events
        self._counters: dict[int, Term] = {}

    def build_properties(self) -> list[Property]:
        """Return the properties by kind, then name, with the assertions of initial blocks first."""
        timed_checks = [entry for check in self._netlist.checks if (entry := self._apply_rules(check))]
        check_terms = [
            (check, self._build_term(check, is_early), is_early) for check, is_early in timed_checks
        ]
        properties = []
        for check, term in self._allow_last_edge(check_terms):
            linked = self._registers.settled.link_term(term)
            if not (check.kind == "assume" and linked is TRUE):
                file, line = self._source_map.get_position(check.location)
                name = ".".join(
                    (*check.process.scope, *(check.label or [f"{os.path.basename(file)}:{line}"]))
                )
                properties.append(
                    Property(check.kind, linked, name, file, line, check.process.kind is INITIAL)
                )
        properties.sort(
            key=lambda entry: (_ORDER.index(entry.kind), not entry.initial, _pad_numbers(entry.name))
        )
        return _suffix_duplicate_names(properties)

    def _apply_rules(self, check: Check) -> tuple[Check, bool] | None:
        """Return the check, and whether it is evaluated without waiting for its clock edge."""
        is_early = False
        for kinds, action, frame_count, paths in self._rules:
            if ("restrict" if check.is_restriction and check.kind == "assume" else check.kind) not in kinds:
                continue
            if paths is not None and self._source_map.get_source_path(check.location) not in paths:
                continue
            if action == "remove":
                return None
            if action == "early":
                is_early = True
            elif action == "late":
                check = check._replace(is_delayed=not is_early and self._has_explicit_clock(check))
            elif action.startswith("skip"):
                is_late = action == "skip-steps" and not is_early and self._has_explicit_clock(check)
                check = check._replace(enable=and_(check.enable, self._has_elapsed(frame_count - is_late)))
            else:
                check = check._replace(kind=action)
        return check, is_early

    def _has_explicit_clock(self, check: Check) -> bool:
        """SymbiYosys reports a check with a non-global clock one step after the sampled step."""
        if check.process.kind is not CLOCKED:
            return False
        level = self._registers.settled.link_term(self._events.get_clock(check.process).level)
        return self._netlist.global_clock not in (level, not_(level))

    def _has_elapsed(self, frame_count: int) -> Term:
        if frame_count <= 0:
            return TRUE
        if frame_count not in self._counters:
            width = frame_count.bit_length()
            counter = StateVariable(width, 0, (1 << width) - 1)
            is_counting = ult(counter.term, const(frame_count, width))
            counter.next = branch(is_counting, add(counter.term, const(1, width)), counter.term)
            self._counters[frame_count] = not_(is_counting)
        return self._counters[frame_count]

    def _build_term(self, check: Check, is_early: bool) -> Term:
        kind, enable, condition = check.kind, check.enable, check.condition
        if check.process.kind is INITIAL:
            enable = and_(enable, self._netlist.first_frame)
        if kind in ("live", "fair"):
            request, response = (self._sample_term(check, term, is_early) for term in (enable, condition))
            return (
                _monitor_liveness(request, response)
                if kind == "live"
                else _monitor_fairness(request, response)
            )
        event = and_(enable, condition if kind == "cover" else not_(condition))
        trigger = self._sample_term(check, event, is_early)
        if kind == "assume":
            return not_(trigger)
        if check.is_delayed and not self._events.is_multiclock:
            trigger = self._events.get_delayed_term(trigger, 0)
        # A block also runs at the edge of an asynchronous control, before that has changed any register.
        for control in self._events.list_controls(check.process):
            trigger = or_(
                trigger,
                and_(
                    self._events.get_edge(control), self._registers.get_event_view(control).link_term(event)
                ),
            )
        return trigger

    def _sample_term(self, check: Check, term: Term, is_early: bool) -> Term:
        if check.process.kind is not CLOCKED or term is FALSE:
            return term
        tick = self._events.get_tick(check.process)
        if tick is None or is_early:
            return self._registers.races.read_at_edge(term, check.process)
        return and_(tick, self._registers.sample_at_tick(term, check.process, 0))

    def _allow_last_edge(self, check_terms: list[tuple[Check, Term, bool]]) -> Iterable[tuple[Check, Term]]:
        """Prevent an assumption on updated registers from masking a failure at the edge that updates them.

        With several clocks, both occur in one frame. A path may therefore end just after an edge, where
        assumptions read the old register values and only the assertions of that edge are checked.
        """
        registers = self._registers

        def is_at_edge(check: Check, is_early: bool) -> bool:
            return (
                check.process.kind is CLOCKED and not is_early and bool(self._events.get_tick(check.process))
            )

        if not (
            self._events.is_multiclock
            and any(
                check.kind == "assert" and is_at_edge(check, is_early) for check, _, is_early in check_terms
            )
            and any(
                check.kind == "assume"
                and registers.stored.link_term(term) is not registers.settled.link_term(term)
                for check, term, is_early in check_terms
                if not is_at_edge(check, is_early)
            )
        ):
            return [(check, term) for check, term, _ in check_terms]
        is_last = create_input(1)
        has_ended = create_delay(is_last, 0)
        result = []
        for check, term, is_early in check_terms:
            if check.kind == "assume":
                pre_edge_term = term if is_at_edge(check, is_early) else registers.stored.link_term(term)
                term = and_(ite(is_last, pre_edge_term, term), not_(has_ended))
            elif check.kind == "cover" or (check.kind == "assert" and not is_at_edge(check, is_early)):
                term = and_(term, not_(is_last))
            result.append((check, term))
        return result


def _monitor_liveness(request: Term, response: Term) -> Term:
    """Return a term that stays true if a nondeterministically chosen `request` has no `response`."""
    is_selected, has_response = StateVariable(1, 0, 1), StateVariable(1, 0, 1)
    is_selected.next = or_(is_selected.term, and_(create_input(1), request))
    has_response.next = or_(has_response.term, and_(is_selected.next, response))
    return and_(is_selected.term, not_(has_response.term))


def _monitor_fairness(request: Term, response: Term) -> Term:
    """Return a term that is true infinitely often if every `request` has a `response`."""
    is_pending = StateVariable(1, 0, 1)
    is_pending.next = and_(or_(is_pending.term, request), not_(response))
    return or_(not_(is_pending.term), response)


def _suffix_duplicate_names(properties: list[Property]) -> list[Property]:
    name_counts, ordinals, result = Counter(entry.name for entry in properties), Counter[str](), []
    for entry in properties:
        ordinals[entry.name] += 1
        result.append(
            entry._replace(name=f"{entry.name}#{ordinals[entry.name]}")
            if name_counts[entry.name] > 1
            else entry
        )
    return result


def _pad_numbers(name: str) -> str:
    return _DIGITS.sub(lambda digits: digits[0].zfill(10), name)
