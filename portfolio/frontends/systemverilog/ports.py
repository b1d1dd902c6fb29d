"""Port connections, and the environment of the top module.

A port is a continuous assignment, except where nets have several drivers. There, as in a simulator, its two
sides are one net.
"""

from collections.abc import Iterable
from typing import NamedTuple

from pyslang import ast

from portfolio.frontends.systemverilog.drivers import partition_drivers
from portfolio.frontends.systemverilog.errors import create_unsupported_error
from portfolio.frontends.systemverilog.netlist import (
    EXTERNAL,
    HIGH_Z,
    PULL,
    STRONG,
    Driver,
    Variable,
    create_input,
)
from portfolio.frontends.systemverilog.processes import ProcessLowering
from portfolio.wordlevel.terms import Term, const, resize, splice_bits

_Direction = ast.ArgumentDirection
_PLAIN_NETS = "wire", "tri", "uwire"


class Connection(NamedTuple):
    inner: Variable
    outer: ast.Expression
    drivers: list[tuple[Variable, Driver]]
    """Those that model it as an assignment. An inout port has none."""


class PortLowering:
    def __init__(self, lowering: ProcessLowering) -> None:
        self._lowering = lowering
        self._connections: list[Connection] = []

    def connect_instance(self, instance: ast.InstanceSymbol) -> None:
        for connection in instance.portConnections:
            port, expression = connection.port, connection.expression
            if type(port) is ast.InterfacePortSymbol or port.isNullPort:
                continue
            if expression is None:
                self._pull_unconnected_port(instance, port)
            elif expression.bad:
                raise create_unsupported_error(expression)
            elif (port_expression := port.internalExpr) is not None:
                self._connect_expression(port, port_expression, expression)
            else:
                self._connect_variable(port, self._lowering.get_variable(port.internalSymbol), expression)

    def connect_top_port(self, port: ast.PortSymbol) -> Variable:
        variable, direction = self._lowering.get_variable(port.internalSymbol), port.direction
        variable.role = {_Direction.Out: "output", _Direction.InOut: "inout"}.get(direction, "input")
        if variable.role != "output":
            strength = EXTERNAL if variable.role == "inout" else STRONG
            variable.drivers.append(Driver(0, create_input(variable.width), port.location, strength=strength))
        return variable

    def connect_top_interface(self, variables: Iterable[Variable], output_names: set[str]) -> None:
        """Add external drivers to undriven bits, and to each net that is not in `output_names`."""
        for variable in variables:
            ranges = list(partition_drivers(variable.drivers, variable.width))
            is_driven = any(driver.strength > PULL for driver in variable.drivers)
            variable.role = "output" if is_driven else "input"
            if not is_driven:
                variable.drivers = [Driver(0, create_input(variable.width), variable.location)]
            elif variable.net_type and variable.path[-1] not in output_names:
                variable.drivers.append(
                    Driver(0, create_input(variable.width), variable.location, strength=EXTERNAL)
                )
            else:
                undriven_ranges = [
                    (offset, create_input(width)) for offset, width, drivers in ranges if not drivers
                ]
                variable.drivers = variable.drivers + [
                    Driver(*undriven, variable.location) for undriven in undriven_ranges
                ]

    def join_nets(self, variables: Iterable[Variable]) -> None:
        """Move all drivers of connected nets to the outermost one, if any of them requires resolution."""
        resolved_nets = {
            variable for variable in variables if variable.net_type and _needs_resolution(variable)
        }
        resolved_nets.update(connection.inner for connection in self._connections if not connection.drivers)
        if not resolved_nets:
            return
        groups = [(connection, self._list_nets(connection)) for connection in self._connections]
        for _, nets in (*groups[::-1], *groups):
            if not resolved_nets.isdisjoint(nets):
                resolved_nets.update(nets)
        for connection, nets in reversed(groups):
            if not connection.drivers or (nets and connection.inner in resolved_nets):
                self._join_connection(connection, nets)

    def _connect_variable(
        self, port: ast.PortSymbol, port_variable: Variable, expression: ast.Expression
    ) -> None:
        lowering, direction = self._lowering, port.direction
        if direction is _Direction.In:
            port_variable.drivers.append(
                driver := Driver(0, lowering.evaluate_expression(expression), lowering.process.location)
            )
            self._connections.append(Connection(port_variable, expression, [(port_variable, driver)]))
        elif direction is _Direction.Out:
            lowering.netlist.shared_reads.add(port_variable)
            if drivers := lowering.drive_target(*lowering.convert_output(expression, port_variable.term)):
                self._connections.append(Connection(port_variable, expression.left, drivers))
        elif direction is _Direction.InOut:
            self._connections.append(Connection(port_variable, expression.left, []))
        else:
            raise create_unsupported_error(port, f"a ref port is not supported: {port.name!r:.40}")

    def _connect_expression(
        self, port: ast.PortSymbol, port_expression: ast.Expression, expression: ast.Expression
    ) -> None:
        lowering = self._lowering
        if port.direction is _Direction.In:
            lowering.drive_target(port_expression, lowering.evaluate_expression(expression))
        elif port.direction is _Direction.Out:
            lowering.drive_target(
                *lowering.convert_output(expression, lowering.evaluate_expression(port_expression))
            )
        else:
            raise create_unsupported_error(port, f"an inout port cannot be an expression: {port.name!r:.40}")

    def _pull_unconnected_port(self, instance: ast.InstanceSymbol, port: ast.PortSymbol) -> None:
        level = {"Pull0": 0, "Pull1": -1}.get(instance.definition.unconnectedDrive.name)
        if level is not None and port.direction is _Direction.In and port.internalExpr is None:
            variable = self._lowering.get_variable(port.internalSymbol)
            variable.drivers.append(Driver(0, const(level, variable.width), port.location, strength=PULL))

    def _list_nets(self, connection: Connection) -> list[Variable]:
        """Return the nets on both sides, or an empty list if either side is not a net."""
        operands = _list_operands(connection.outer)
        if not (connection.inner.net_type and operands):
            return []
        references = [self._lowering.get_reference(operand) for operand in operands]
        nets = [
            source
            for source, _, _, select_steps in references
            if isinstance(source, Variable) and source.net_type and not select_steps
        ]
        is_full_width = sum(reference.width for reference in references) == connection.inner.width
        return (
            [connection.inner, *nets]
            if len(nets) == len(operands) and (is_full_width or not connection.drivers)
            else []
        )

    def _join_connection(self, connection: Connection, nets: list[Variable]) -> None:
        lowering, inner_net = self._lowering, connection.inner
        for variable, driver in connection.drivers:
            variable.drivers.remove(driver)
        for net in nets:
            if net.net_type in _PLAIN_NETS:
                net.net_type = inner_net.net_type
        lowering.begin_continuous_assignment((), inner_net.location)
        outer_value = lowering.evaluate_expression(connection.outer)
        for driver in inner_net.drivers:
            value = splice_bits(
                Term(HIGH_Z, max(outer_value.width, inner_net.width)), driver.offset, driver.term
            )
            lowering.drive_target(connection.outer, resize(value, outer_value.width), driver.strength)
        value = splice_bits(
            Term(HIGH_Z, inner_net.width), 0, resize(outer_value, min(outer_value.width, inner_net.width))
        )
        inner_net.drivers = [Driver(0, value, inner_net.location)]
        lowering.end_continuous_assignment()


def _needs_resolution(net: Variable) -> bool:
    if len(net.drivers) == 1:
        return net.drivers[0].strength != STRONG
    return any(
        len(drivers) > 1 or (drivers and drivers[0].strength != STRONG)
        for _, _, drivers in partition_drivers(net.drivers, net.width)
    )


def _list_operands(expression: ast.Expression) -> list[ast.Expression]:
    """Return the names and selects that an expression concatenates, or none if it is any other expression."""
    if type(expression) is not ast.ConcatenationExpression:
        return [expression] if expression.getSymbolReference() is not None else []
    parts = [_list_operands(operand) for operand in expression.operands]
    return [operand for part in parts for operand in part] if all(parts) else []
