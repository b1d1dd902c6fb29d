"""Describes what a testbench needs to instantiate the design, and to drive and initialise its signals."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from pyslang import ast, parsing

from portfolio.frontends.systemverilog.clocks import Clocks
from portfolio.frontends.systemverilog.datatypes import get_width, split_dimensions
from portfolio.frontends.systemverilog.export import NodeTable, split_signal
from portfolio.frontends.systemverilog.hierarchy import HierarchyLowering
from portfolio.frontends.systemverilog.netlist import PULL, Variable
from portfolio.frontends.systemverilog.options import LoadOptions
from portfolio.frontends.systemverilog.registers import Registers
from portfolio.wordlevel.operators import EXTRACT, INPUT, NOT, STATE
from portfolio.wordlevel.terms import Term, not_, sort_topologically

_KEYWORDS = {
    name.removesuffix("Keyword").lower() for name in dir(parsing.TokenKind) if name.endswith("Keyword")
}
"""Without their underscores."""


def describe_top(
    design: HierarchyLowering, registers: Registers, clocks: Clocks, table: NodeTable, options: LoadOptions
) -> dict[str, Any]:
    """Return plain values for `client.testbenches`. `table` must already have every signal."""
    link_term, netlist = registers.settled.link_term, design.netlist
    sources = {
        variable: link_term(variable.term)
        for variable in design.named
        if variable.role == "input" or _is_free(variable, netlist.global_clock)
    }
    events = [
        control
        for process in netlist.clocked_processes
        for control in registers.events.list_controls(process)
    ]
    controls = {link_term(control.level) for control in events}
    clock_cone, control_cone = set(sort_topologically(clocks.levels)), set(sort_topologically(controls))
    return {
        "module": design.top.name,
        "parameters": dict(options.parameters),
        "ports": [_describe_port(port, variable) for port, variable in design.ports],
        "clocks": [variable.name for variable, term in sources.items() if term in clock_cone],
        "clock_bits": [
            *_list_clock_bits(sources, [netlist.global_clock, *(() if options.multiclock else clocks.levels)])
        ],
        "controls": {
            variable.name: "negedge" if not_(term) in controls else "posedge"
            for variable, term in sources.items()
            if term in control_cone
        },
        "free_arrays": [variable.name for variable in sources if variable.is_array and not variable.net_type],
        "uninitialized": _describe_uninitialized_variables(design.named, table),
        "hidden": _list_hidden_variables(design),
        "escaped": _list_escaped_names(design),
    }


def _is_free(variable: Variable, global_clock: Term) -> bool:
    """Whether it is abstract, its only driver is an attribute, or it is a net with no driver."""
    if variable.is_abstract:
        return True
    if not variable.drivers:
        return bool(variable.net_type)
    term = variable.drivers[0].term
    return len(variable.drivers) == 1 and (term is global_clock or term.op in (INPUT, STATE))


def _describe_port(port: ast.Symbol, variable: Variable | None) -> dict[str, Any]:
    if variable is None:
        instance, dimensions = port.connection[0], []
        while type(instance) is ast.InstanceArraySymbol:
            dimensions.append([instance.range.left, instance.range.right])
            instance = instance.elements[0]
        return {"name": port.name, "interface": instance.definition.name, "dimensions": dimensions}
    dimensions, word_type = split_dimensions(variable.data_type)
    return {
        "name": port.name,
        "role": variable.role,
        "width": get_width(word_type),
        "dimensions": dimensions,
        "type": _get_type_path(variable.data_type) if word_type.isEnum or not word_type.isIntegral else [],
        "is_structure": not word_type.isIntegral,
        "has_pull": any(driver.strength == PULL for driver in variable.drivers),
    }


def _get_type_path(data_type: ast.Type) -> list[str]:
    """Return the package and the name of a word's type, or [] if it is not visible to other modules."""
    while not data_type.isAlias or data_type.isUnpackedArray or data_type.declaringDefinition:
        if data_type.isAlias:
            data_type = data_type.targetType.type
        elif data_type.isUnpackedArray:
            data_type = data_type.elementType
        else:
            return []
    package, separator, _ = data_type.lexicalPath.partition("::")
    return [package, data_type.name] if separator and package != "$unit" else [data_type.name]


def _list_clock_bits(sources: dict[Variable, Term], levels: Iterable[Term]) -> Iterator[tuple[str, int, int]]:
    """Yield a word's name, the index of its clock bit, and the level after the edge."""
    active_levels = defaultdict[Term, dict[int, int]](dict)
    for level in levels:
        bit = level.args[0] if level.op is NOT else level
        term, offset = (bit.args[0], bit.value) if bit.op is EXTRACT else (bit, 0)
        active_levels[term][offset] = int(bit is level)
    for variable, term in sources.items():
        if term not in active_levels:
            continue
        for part, signal in split_signal(variable.path, variable.data_type, term, "input"):
            start = part.value if part.op is EXTRACT else 0
            for offset, active_level in active_levels[term].items():
                if 0 <= offset - start < part.width:
                    word, index = divmod(offset - start, signal.word_width)
                    yield signal.name + signal.get_word_suffixes()[word], index, active_level


def _describe_uninitialized_variables(
    variables: list[Variable], table: NodeTable
) -> dict[str, dict[str, Any]]:
    """`words` has the ranges of word indices that lack an initial value. Word 0 is the least significant."""
    masks = defaultdict[str, int](int)
    for term in table.next_terms:
        state = term.value
        masks[state.name] |= (~state.known & (1 << term.width) - 1) << state.offset
    result = {}
    for variable in variables:
        if mask := masks.get(variable.name):
            dimensions, word_type = split_dimensions(variable.data_type)
            width = get_width(word_type)
            result[variable.name] = {
                "dimensions": dimensions,
                "words": [(start // width, -(-end // width)) for start, end in _list_runs(mask)],
                "is_enum": word_type.isEnum,
                "has_continuous_driver": not dimensions
                and any(driver.process is None for driver in variable.drivers),
            }
    return result


def _list_runs(mask: int) -> list[tuple[int, int]]:
    """Return the ranges of the set bits. A memory with no initial value is one range and skips the regex."""
    if not mask & (mask + 1):
        return [(0, mask.bit_length())]
    return [run.span() for run in re.finditer("1+", f"{mask:b}"[::-1])]


def _list_hidden_variables(design: HierarchyLowering) -> list[str]:
    """Return the variables of unnamed blocks, which have no hierarchical name."""
    names = set()

    def add_members(block: ast.StatementBlockSymbol) -> None:
        for member in block:
            if type(member) is ast.StatementBlockSymbol:
                add_members(member)
            elif variable := design.netlist.variables.get(member):
                names.add(variable.name)

    design.top.visit(
        lookup_table={ast.SymbolKind.StatementBlock: lambda block: None if block.name else add_members(block)}
    )
    return sorted(names.intersection(variable.name for variable in design.named))


def _list_escaped_names(design: HierarchyLowering) -> list[str]:
    """Return the identifiers that would be read as a keyword, or as a name with an index."""
    names = {design.top.name, *(part for variable in design.named for part in variable.path)}
    escaped = {name for part in names if (name := part.partition("[")[0]).replace("_", "") in _KEYWORDS}
    for symbol, variable in design.netlist.variables.items():
        if "[" in variable.name:
            escaped.update(re.findall(r"\\(\S+) ", symbol.hierarchicalPath))
    return sorted(escaped)
