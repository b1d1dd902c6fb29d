"""Replaces the values of black boxes and cutpoints by free ones, and finds the properties that read them.

Every path of the design is still a path afterwards, so a proof and an unreachable cover carry over to it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from pyslang import ast

from portfolio.frontends.systemverilog.assertions import KINDS
from portfolio.frontends.systemverilog.black_boxes import BlackBox
from portfolio.frontends.systemverilog.drivers import partition_drivers
from portfolio.frontends.systemverilog.errors import SourceError
from portfolio.frontends.systemverilog.export import NodeTable
from portfolio.frontends.systemverilog.netlist import (
    ABSTRACT,
    CLOCKED,
    Cutpoint,
    Driver,
    Netlist,
    Path,
    SourceWarning,
    Variable,
)
from portfolio.frontends.systemverilog.options import INSTANCE, MODULE, SIGNAL, STUB, Selection
from portfolio.frontends.systemverilog.selections import Selector
from portfolio.wordlevel.system import Statement

_CONSTRAINTS = "assume", "fair"


class Abstractions:
    def __init__(self, netlist: Netlist, selections: Sequence[Selection]) -> None:
        self.selector = Selector(selections)
        self.boxes: list[BlackBox] = []
        self.warnings: list[SourceWarning] = []
        self._netlist = netlist
        self._conflicts: dict[str, Variable] = {}

    def create_black_box(self, instance: ast.InstanceSymbol, path: Path, is_stub: bool) -> BlackBox | None:
        """Return None if `instance` is not selected."""
        module_path = (instance.definition.name,)
        names = [(MODULE, module_path), (INSTANCE, path), *[(STUB, module_path)] * is_stub]
        if not instance.isModule or not sum(self.selector.is_selected(*name) for name in names):
            return None
        self.boxes.append(box := BlackBox(instance, path))
        for module in box.nested_modules:
            self.selector.is_selected(MODULE, (module,))
        counts = Counter(KINDS.get(check.assertionKind, "other") for check in box.checks)
        if counts:
            summary = ", ".join(f"{count} {kind}" for kind, count in sorted(counts.items()))
            self.warnings.append(
                SourceWarning(
                    f"the black box {box.name} has statements that are dropped: {summary}", box.location
                )
            )
        return box

    def free_box_outputs(self) -> None:
        """A net gets one more driver, which is resolved with the others and may be z."""
        for box in self.boxes:
            for variable in dict.fromkeys(filter(None, map(self._netlist.variables.get, box.driven))):
                if variable.net_type:
                    variable.is_abstract = True
                    variable.drivers.append(Driver(0, Cutpoint(variable, box.name).term, box.location))
                else:
                    _cut_variable(variable, box.name)

    def cut_selected_signals(self, variables: Iterable[Variable]) -> None:
        for variable in variables:
            if self.selector.is_selected(SIGNAL, variable.path) and variable.role != "input":
                _cut_variable(variable, variable.name)
        self.selector.require_matches()

    def cut_conflicts(self, variables: Iterable[Variable]) -> None:
        """Yosys only warns where both `assign` and a clocked block drive a variable."""
        for variable in variables:
            if len(variable.drivers) > 1 and not variable.is_abstract:
                for _, _, drivers in partition_drivers(variable.drivers, variable.width):
                    if {driver.process and driver.process.kind for driver in drivers} == {None, CLOCKED}:
                        self._conflicts[variable.name] = variable
                        _cut_variable(variable, variable.name)
                        break

    def mark_properties(self, table: NodeTable, statements: Sequence[Statement]) -> dict[str, list[str]]:
        """Return, by property name, the black boxes and cutpoints that its trace may be due to."""
        sources = _find_sources(table)
        assumed: set[str] = set()
        for statement in statements:
            names = sources.get(statement.node, set())
            self._check_conflicts(statement, names)
            if statement.kind in _CONSTRAINTS:
                assumed |= names
        if assumed:
            cause = f"assumptions read {', '.join(sorted(assumed)):.200}, whose free values may hide vacuity"
            self.warnings.append(SourceWarning(cause, None))
        for box in self.boxes:
            if any(KINDS.get(check.assertionKind) == "assume" for check in box.checks):
                assumed.add(box.name)
        return {
            statement.name: sorted(names)
            for statement in statements
            if statement.kind not in _CONSTRAINTS
            and (names := assumed.union(sources.get(statement.node, ())))
        }

    def _check_conflicts(self, statement: Statement, names: set[str]) -> None:
        """Nobody asked for these cutpoints, so they must not reach a cover or satisfy an assumption."""
        for name in sorted(names.intersection(self._conflicts)):
            cause, location = f"{name} has several drivers", self._conflicts[name].drivers[-1].location
            if statement.kind not in ("assert", "live"):
                raise SourceError(cause, location)
            self.warnings.append(SourceWarning(f"{cause}, so it is free in each frame", location))


def _cut_variable(variable: Variable, name: str) -> None:
    """Its drivers remain, since they show whether processes race."""
    variable.is_abstract, variable.alias = True, Cutpoint(variable, name).term


def _find_sources(table: NodeTable) -> dict[int, set[str]]:
    """Return, by node index, the names of the abstract values in its sequential cone of influence."""
    sources = defaultdict[int, set[str]](set)
    for term, index in table.indices.items():
        if term.op is ABSTRACT:
            sources[index].add(term.value)
    if not sources:
        return sources
    readers = defaultdict[int, list[int]](list)
    for index, (_, _, _, operands) in enumerate(table.nodes):
        for operand in operands:
            readers[operand].append(index)
    for state, next_term in table.next_terms.items():
        readers[table.indices[next_term]].append(table.indices[state])
    pending = list(sources)
    while pending:
        index = pending.pop()
        for reader in readers[index]:
            if not sources[index] <= sources[reader]:
                sources[reader] |= sources[index]
                pending.append(reader)
    return sources
