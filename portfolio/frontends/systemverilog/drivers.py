"""Resolves the drivers of a variable to one unlinked term for each range of its bits."""

from collections.abc import Iterator
from functools import reduce
from itertools import combinations, pairwise
from typing import NoReturn

from portfolio.frontends.systemverilog.datatypes import create_default
from portfolio.frontends.systemverilog.errors import SourceError
from portfolio.frontends.systemverilog.netlist import (
    CLOCKED,
    UNDRIVEN,
    Driver,
    Segment,
    Storage,
    Variable,
    View,
    create_undefined,
    defer_term,
)
from portfolio.frontends.systemverilog.unknowns import defer_high_z_mask, get_carried_mask
from portfolio.wordlevel.terms import (
    FALSE,
    Term,
    and_,
    blend_bits,
    concat,
    extract,
    is_nonzero,
    is_zero,
    not_,
    or_,
    xor,
)

_WIRED = {"wand": and_, "triand": and_, "wor": or_, "trior": or_}


def get_declared_value(variable: Variable) -> Term:
    if variable.declared_value is not None:
        return variable.declared_value
    return (
        create_undefined(variable.width) if variable.data_type is None else create_default(variable.data_type)
    )


def get_initial_value(variable: Variable) -> Term:
    """An initial block runs after the declaration's initialiser. Two initial blocks would race."""
    declared_value = get_declared_value(variable)
    if not variable.initial_drivers:
        return declared_value
    return concat(
        [
            _require_equal_drivers(variable, drivers, "initial blocks")
            if drivers
            else extract(declared_value, offset, width)
            for offset, width, drivers in partition_drivers(variable.initial_drivers, variable.width)
        ]
    )


def partition_drivers(drivers: list[Driver], total_width: int) -> Iterator[tuple[int, int, list[Driver]]]:
    """Yield each range on which the set of drivers is constant, with those drivers sliced to the range."""
    if len(drivers) == 1 and drivers[0].term.width == total_width:
        yield 0, total_width, drivers
        return
    drivers_by_start: dict[int, list[Driver]] = {0: [], total_width: []}
    for driver in drivers:
        drivers_by_start.setdefault(driver.offset, []).append(driver)
        drivers_by_start.setdefault(driver.offset + driver.term.width, [])
    active_drivers: list[Driver] = []
    for start, end in pairwise(sorted(drivers_by_start)):
        active_drivers = [
            driver for driver in active_drivers if driver.offset + driver.term.width > start
        ] + drivers_by_start[start]
        width = end - start
        yield (
            start,
            width,
            [
                driver if driver.term.width == width else _slice_driver(driver, start, width)
                for driver in active_drivers
            ],
        )


def _slice_driver(driver: Driver, offset: int, width: int) -> Driver:
    term, blocking = (
        source and extract(source, offset - driver.offset, width) for source in (driver.term, driver.blocking)
    )
    return driver._replace(offset=offset, term=term or driver.term, blocking=blocking)


def list_segments(variable: Variable) -> list[Segment]:
    return [
        Segment(offset, _resolve_drivers(variable, offset, width, drivers))
        for offset, width, drivers in partition_drivers(variable.drivers, variable.width)
    ]


def find_contention(variable: Variable) -> Term:
    """Return the condition that two continuous drivers of the same strength are enabled together."""
    result = FALSE
    for _, _, drivers in partition_drivers(variable.drivers, variable.width):
        for first, second in combinations(drivers, 2):
            if first.process is second.process is None and first.strength == second.strength:
                high_z_mask = or_(defer_high_z_mask(first.term), defer_high_z_mask(second.term))
                result = or_(result, is_nonzero(not_(high_z_mask)))
    return result


def _resolve_drivers(variable: Variable, offset: int, width: int, drivers: list[Driver]) -> Term:
    if not drivers:
        return (
            Term(UNDRIVEN, width)
            if variable.net_type
            else Storage(variable, offset, width, [], is_driven=False).term
        )
    kinds = {driver.process and driver.process.kind for driver in drivers}
    if kinds == {CLOCKED} and (len(drivers) == 1 or all(driver.hold for driver in drivers)):
        return Storage(variable, offset, width, drivers).term
    if len(drivers) == 1:
        return drivers[0].term
    if CLOCKED in kinds:
        return defer_term(width, lambda _: _raise_driver_conflict(variable, drivers, "drivers"))
    if kinds != {None}:
        return _require_equal_drivers(variable, drivers, "drivers")
    strengths = sorted({driver.strength for driver in drivers})
    levels = [
        _resolve_net(variable, [driver for driver in drivers if driver.strength == level])
        for level in strengths
    ]
    return reduce(lambda weak, strong: blend_bits(strong, weak, defer_high_z_mask(strong)), levels)


def _resolve_net(variable: Variable, drivers: list[Driver]) -> Term:
    """Conflicting drivers resolve to x. Two that are never z are an error, except on a wired net."""
    if len(drivers) == 1:
        return drivers[0].term
    combine = _WIRED.get(variable.net_type or "")

    def compute_term(view: View) -> Term:
        values = list(dict.fromkeys([view.link_term(driver.term) for driver in drivers]))
        if not combine and sum(is_zero(get_carried_mask(value)) for value in values) > 1:
            _raise_driver_conflict(variable, drivers, "drivers")
        result = values[0]
        for value in values[1:]:
            combined = (
                combine(result, value)
                if combine
                else blend_bits(result, create_undefined(value.width), xor(result, value))
            )
            result = blend_bits(
                blend_bits(combined, value, get_carried_mask(result)), result, get_carried_mask(value)
            )
        return result

    return defer_term(drivers[0].term.width, compute_term)


def _require_equal_drivers(variable: Variable, drivers: list[Driver], driver_kind: str) -> Term:
    def compute_term(view: View) -> Term:
        values = {view.link_term(driver.term) for driver in drivers}
        return values.pop() if len(values) == 1 else _raise_driver_conflict(variable, drivers, driver_kind)

    return drivers[0].term if len(drivers) == 1 else defer_term(drivers[0].term.width, compute_term)


def _raise_driver_conflict(variable: Variable, drivers: list[Driver], driver_kind: str) -> NoReturn:
    raise SourceError(f"{variable.name} has several {driver_kind}", drivers[-1].location)
