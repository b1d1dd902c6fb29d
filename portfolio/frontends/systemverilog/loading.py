"""From sources to a transition system: elaborate, lower, link and export."""

from contextlib import suppress

from portfolio.frontends.systemverilog.clocks import Clocks
from portfolio.frontends.systemverilog.drivers import find_contention
from portfolio.frontends.systemverilog.elaboration import Elaborator
from portfolio.frontends.systemverilog.errors import InvalidNodeError, SourceError
from portfolio.frontends.systemverilog.export import NodeTable, split_signal
from portfolio.frontends.systemverilog.hierarchy import HierarchyLowering
from portfolio.frontends.systemverilog.netlist import (
    ABSTRACT,
    COMBINATIONAL,
    EXTERNAL,
    Check,
    Process,
    Variable,
)
from portfolio.frontends.systemverilog.options import LoadOptions
from portfolio.frontends.systemverilog.properties import PropertyBuilder
from portfolio.frontends.systemverilog.registers import Registers
from portfolio.frontends.systemverilog.top_ports import describe_top
from portfolio.wordlevel.operators import CONST, INPUT, STATE
from portfolio.wordlevel.system import Signal, Statement, TransitionSystem
from portfolio.wordlevel.terms import TRUE, Term, not_, sort_topologically

_MAX_WARNINGS = 20


def load_design(options: LoadOptions) -> tuple[TransitionSystem, list[str]]:
    """Return the system and the warnings, or raise a `SourceError` whose message has the file and line.

    Lowering recurses as deeply as the design nests, so call this through `frontends.isolation`.
    """
    elaborator = Elaborator(options)
    describe_message = elaborator.source_map.describe_message
    try:
        elaborator.parse_design()
        try:
            design = _lower_design(elaborator)
        except InvalidNodeError:
            elaborator.order_range_selects()
            design = _lower_design(elaborator)
        system = _SystemBuilder(design, elaborator, options).build_system()
    except SourceError as error:
        raise SourceError(describe_message(str(error), error.location)) from None
    # No limit applies to the warnings about dropped assertions.
    required_warnings, other_warnings = (
        [*dict.fromkeys(describe_message(*warning) for warning in warnings)]
        for warnings in (design.abstractions.warnings, design.netlist.warnings[::-1] + elaborator.warnings)
    )
    return system, required_warnings + other_warnings[:_MAX_WARNINGS]


def _lower_design(elaborator: Elaborator) -> HierarchyLowering:
    design = HierarchyLowering(elaborator, elaborator.elaborate_top())
    design.lower_design()
    return design


class _SystemBuilder:
    def __init__(self, design: HierarchyLowering, elaborator: Elaborator, options: LoadOptions) -> None:
        self._design, self._netlist, self._options = design, design.netlist, options
        self._source_map = elaborator.source_map
        self._registers = Registers(self._netlist, options.multiclock)
        self._link = self._registers.settled.link_term
        self._clocks = Clocks(self._netlist, self._registers)
        self._table = NodeTable(self._link)

    def build_system(self) -> TransitionSystem:
        options, table = self._options, self._table
        if not options.multiclock:
            self._clocks.require_one_clock(options.is_sby_task)
        if options.checks_contention:
            self._add_contention_checks()
        self._require_sensitivity()
        properties = PropertyBuilder(
            self._netlist, self._registers, self._source_map, options.rules
        ).build_properties()
        table.add_cone(roots := [prop.term for prop in properties])
        self._clocks.require_no_data_reads(table.indices, [*roots, *table.next_terms.values()])
        signals = self._add_signals()
        statements = [Statement(prop.kind, table.indices[prop.term], *prop[2:]) for prop in properties]
        top = describe_top(self._design, self._registers, self._clocks, table, options)
        if abstractions := self._design.abstractions.mark_properties(table, statements):
            top["abstractions"] = abstractions
        return TransitionSystem(table.nodes, table.list_states(), statements, signals, top)

    def _add_contention_checks(self) -> None:
        for variable in self._design.named:
            if len(variable.drivers) > 1 and (contention := find_contention(variable)).op is not CONST:
                process = Process(COMBINATIONAL, variable.path, variable.location)
                self._netlist.checks.append(
                    Check("assert", TRUE, not_(contention), process, ("contention",), variable.location)
                )

    def _require_sensitivity(self) -> None:
        for term, cause, location in self._netlist.sensitivity_gaps:
            for leaf in sort_topologically([self._link(term)]):
                if leaf.op in (INPUT, ABSTRACT) or (
                    leaf.op is STATE and self._link(leaf.value.next) is not leaf
                ):
                    raise SourceError(cause, location)

    def _add_signals(self) -> list[Signal]:
        """A signal that cannot be modelled is omitted, unless it is a port or is read."""
        linked_terms = {}
        ports = [variable for _, variable in self._design.ports if variable]
        for variable in dict.fromkeys([*ports, *self._design.named]):
            if variable.role:
                linked_terms[variable] = self._link(variable.term)
            else:
                with suppress(SourceError):
                    linked_terms[variable] = self._link(variable.term)
        self._table.add_cone(linked_terms.values())
        state_names = {term.value.name for term in self._table.next_terms}
        parts: list[tuple[Term, Signal]] = []
        for variable, term in linked_terms.items():
            role = self._get_role(variable, term, state_names)
            if role == "inout":
                if self._options.compares_outputs and any(
                    driver.strength < EXTERNAL for driver in variable.drivers
                ):
                    raise SourceError(
                        f"the inout port {variable.name} has a weak driver, which cannot be compared",
                        variable.location,
                    )
                (external_term,) = [driver.term for driver in variable.drivers if driver.strength == EXTERNAL]
                parts += split_signal(
                    (*variable.path[:-1], f"{variable.path[-1]}$in"),
                    variable.data_type,
                    external_term,
                    "input",
                )
            parts += split_signal(
                variable.path, variable.data_type, term, "output" if role == "inout" else role
            )
        self._table.add_cone([term for term, _ in parts])
        indices = self._table.indices
        return [
            signal._replace(node=indices[term], edge=self._clocks.get_role(term) or "")
            for term, signal in parts
        ]

    def _get_role(self, variable: Variable, term: Term, state_names: set[str]) -> str:
        drivers = variable.drivers
        if variable.role:
            return variable.role
        if variable.is_abstract or (
            len(drivers) == 1 and drivers[0].process is None and drivers[0].term.op in (INPUT, STATE)
        ):
            return "free"
        if variable.name in state_names:
            return "register"
        return "wire" if drivers or term.op is CONST else "free"
