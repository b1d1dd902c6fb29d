"""Walks the elaborated instances, and lowers their declarations, ports and processes into one netlist."""

from collections.abc import Callable
from typing import Any, ClassVar

from pyslang import ast

from portfolio.frontends.systemverilog import primitives
from portfolio.frontends.systemverilog.abstractions import Abstractions
from portfolio.frontends.systemverilog.census import verify_assertions_lowered
from portfolio.frontends.systemverilog.datatypes import convert_constant
from portfolio.frontends.systemverilog.effects import has_effects
from portfolio.frontends.systemverilog.elaboration import Elaborator
from portfolio.frontends.systemverilog.errors import NotIntegralError, SourceError, create_unsupported_error
from portfolio.frontends.systemverilog.netlist import (
    COMBINATIONAL,
    FINAL,
    INITIAL,
    PULL,
    SUPPLY,
    Driver,
    Netlist,
    Path,
    Process,
    SourceWarning,
    StateVariable,
    Variable,
    create_input,
)
from portfolio.frontends.systemverilog.ports import PortLowering
from portfolio.frontends.systemverilog.processes import ProcessLowering
from portfolio.frontends.systemverilog.syntax_edits import follows_const
from portfolio.wordlevel.terms import const, resize

_Direction = ast.ArgumentDirection
_NET_DEFAULTS = {"tri0": (0, PULL), "tri1": (-1, PULL), "supply0": (0, SUPPLY), "supply1": (-1, SUPPLY)}
_NET_TYPES = {"wire", "tri", "uwire", "wand", "triand", "wor", "trior", *_NET_DEFAULTS}
_WITHOUT_BEHAVIOUR = (
    *(
        ast.Type,
        ast.NetType,
        ast.ParameterSymbol,
        ast.TypeParameterSymbol,
        ast.SpecparamSymbol,
        ast.GenvarSymbol,
    ),
    *(ast.PortSymbol, ast.MultiPortSymbol, ast.InterfacePortSymbol, ast.ModportSymbol, ast.DefParamSymbol),
    *(ast.TransparentMemberSymbol, ast.EmptyMemberSymbol, ast.ExplicitImportSymbol, ast.WildcardImportSymbol),
    *(
        ast.ForwardingTypedefSymbol,
        ast.GenericClassDefSymbol,
        ast.MethodPrototypeSymbol,
        ast.ElabSystemTaskSymbol,
    ),
    *(
        ast.SpecifyBlockSymbol,
        ast.ClockingBlockSymbol,
        ast.SequenceSymbol,
        ast.PropertySymbol,
        ast.LetDeclSymbol,
    ),
    *(ast.CheckerSymbol, ast.DefinitionSymbol, ast.IteratorSymbol),
)


class HierarchyLowering:
    def __init__(self, elaborator: Elaborator, top: ast.InstanceSymbol) -> None:
        self.netlist = Netlist()
        self.named: list[Variable] = []
        """The variables that a trace shows, in the order of their declarations."""

        self.ports: list[tuple[ast.Symbol, Variable | None]] = []
        self._compilation, self.top = elaborator.compilation, top
        self._source_map = elaborator.source_map
        index, self._is_sby_task = elaborator.index, elaborator.options.is_sby_task
        self._lowering = ProcessLowering(
            top, self.netlist, index.scopes_with_defaults, self._source_map.read_data
        )
        self._lowering.truncates_addresses = self._is_sby_task
        self._owners: dict[ast.Symbol, Process] = {}
        """For each procedural block and subroutine: the process in whose scope its assertions are named."""

        self._redefinitions, self._unknown_modules = elaborator.redefinitions, elaborator.unknown_modules
        self.netlist.redeclared = [] if self._redefinitions else None
        self._interfaces: list[ast.Symbol] = []
        self._ports = PortLowering(self._lowering)
        self.abstractions = Abstractions(self.netlist, elaborator.options.selections)
        self._boxed_symbols: set[ast.Symbol] = set()

    def lower_design(self) -> None:
        try:
            self._lower_body(self.top, ())
            interfaces = self._lower_top_ports()
            for package in self._compilation.getPackages():
                self._lower_package(package)
            for message, location in self._redefinitions:
                if location not in (self.netlist.redeclared or ()):
                    raise SourceError(message, location)
            for name, (message, location) in self._unknown_modules.items():
                if not any(name in box.nested_modules for box in self.abstractions.boxes):
                    raise SourceError(message, location)
            while self.netlist.undeclared:
                self._lower_declaration(self.netlist.undeclared.pop())
            self.abstractions.free_box_outputs()
            self._ports.join_nets(self.named)
            for variables, output_names in interfaces:
                self._ports.connect_top_interface(variables, output_names)
        except SourceError as error:
            error.location = error.location or self._lowering.process.location
            raise
        self.abstractions.cut_selected_signals(self.named)
        if self._is_sby_task:
            self.abstractions.cut_conflicts(self.named)
        verify_assertions_lowered(
            [self.top, *self._interfaces], self._lowering, self._owners, self._source_map
        )

    def _lower_body(self, instance: ast.InstanceSymbol, scope: Path) -> None:
        name = self.abstractions.selector.modules[scope] = instance.definition.name
        if self._is_stub(instance):
            raise SourceError(
                f"{name} is a black box: --blackbox {name} makes its outputs free", instance.location
            )
        self._lower_members(instance.body, scope)
        for port in instance.body.portList:
            if (
                type(port) is ast.PortSymbol
                and port.direction is _Direction.Out
                and port.initializer is not None
            ):
                self._lower_initializer(
                    self._lowering.get_variable(port.internalSymbol), port.initializer, scope
                )

    def _is_stub(self, instance: ast.InstanceSymbol) -> bool:
        attributes = self._compilation.getAttributes(instance.definition)
        return any(attribute.name == "blackbox" for attribute in attributes)

    def _lower_package(self, package: ast.PackageSymbol) -> None:
        """Variables are lowered on first use, or eagerly if their initialisers have side effects."""
        for member in package:
            if type(member) is ast.VariableSymbol and member.initializer and has_effects(member.initializer):
                self._name_variable(member, (package.name,))

    def _lower_members(self, members: Any, scope: Path) -> None:
        for member in members:
            if handler := self._MEMBERS.get(type(member)):
                handler(self, member, scope)
            elif not isinstance(member, _WITHOUT_BEHAVIOUR):
                raise create_unsupported_error(member)

    def _name_variable(self, symbol: ast.ValueSymbol, scope: Path) -> None:
        if type(symbol) is ast.VariableSymbol and symbol.lifetime is ast.VariableLifetime.Automatic:
            return
        try:
            variable = self._lowering.get_variable(symbol)
        except NotIntegralError:
            # Any use of the variable is rejected.
            if symbol.initializer is not None and has_effects(symbol.initializer):
                raise create_unsupported_error(
                    symbol,
                    f"unsupported initialiser of non-integral {symbol.name}: it may have side effects",
                ) from None
            return
        variable.path = (*scope, symbol.name)
        variable.name = ".".join(variable.path)
        self.named.append(variable)

    def _lower_declaration(self, symbol: ast.ValueSymbol) -> None:
        variable, initializer = self.netlist.variables[symbol], symbol.initializer
        width, location = variable.width, variable.location
        if symbol in self._boxed_symbols:
            if type(symbol) is ast.NetSymbol:
                self._lower_net(symbol, variable)
            return
        attribute_values = {
            attribute.name: attribute.value for attribute in self._compilation.getAttributes(symbol)
        }
        attributes = {name for name, value in attribute_values.items() if not value.isFalse()}
        if "init" in attribute_values and self._is_sby_task:
            variable.declared_value = resize(convert_constant(attribute_values["init"], location), width)
        if type(symbol) is ast.NetSymbol:
            self._lower_net(symbol, variable)
        elif symbol.flags & ast.VariableFlags.CheckerFreeVariable:
            is_constant = symbol.flags & ast.VariableFlags.Const or follows_const(symbol.syntax.parent.parent)
            attributes.add("anyconst" if is_constant else "anyseq")
        if initializer is not None:
            net = symbol.syntax.parent if type(symbol) is ast.NetSymbol else None
            self._lower_initializer(variable, initializer, variable.path[:-1], net)
        if not attributes:
            return
        if universal_attributes := attributes & {"allconst", "allseq"}:
            raise SourceError(f"(* {universal_attributes.pop()} *) is not supported", location)
        if "gclk" in attributes:
            variable.drivers = [Driver(0, resize(self.netlist.global_clock, width), location)]
        elif attributes & {"anyconst", "anyseq"} and variable.role != "input":
            term = (
                StateVariable(width, name=variable.name).term
                if "anyconst" in attributes
                else create_input(width)
            )
            variable.drivers.append(Driver(0, term, location))

    def _lower_net(self, symbol: ast.NetSymbol, variable: Variable) -> None:
        name = symbol.netType.name
        variable.net_type = None if variable.is_procedural else name
        if name not in _NET_TYPES:
            raise SourceError(f"the net type {name} is not supported", variable.location)
        if name in _NET_DEFAULTS:
            value, strength = _NET_DEFAULTS[name]
            variable.drivers.append(
                Driver(0, const(value, variable.width), variable.location, strength=strength)
            )
        if symbol.isImplicit:
            self.netlist.warnings.append(
                SourceWarning(f"{symbol.name} is implicitly declared", variable.location)
            )

    def _lower_initializer(
        self, variable: Variable, expression: ast.Expression, scope: Path, net: Any = None
    ) -> None:
        """`net` is the syntax of a net declaration, whose initialiser is a continuous assignment."""
        lowering = self._lowering
        if net is not None:
            lowering.begin_continuous_assignment(scope, variable.location)
            strength = primitives.get_strength(net)
            variable.drivers.append(
                Driver(0, lowering.evaluate_expression(expression), variable.location, strength=strength)
            )
            lowering.end_continuous_assignment()
        else:
            lowering.begin_process(Process(INITIAL, scope, variable.location))
            variable.declared_value = lowering.evaluate_expression(expression)
            lowering.end_process()

    def _lower_assignment(self, symbol: ast.ContinuousAssignSymbol, scope: Path) -> None:
        lowering, assignment = self._lowering, symbol.assignment
        lowering.begin_continuous_assignment(scope, symbol.location)
        if assignment.bad:
            raise create_unsupported_error(assignment)
        strength = primitives.get_strength(symbol.syntax.parent)
        lowering.drive_target(assignment.left, lowering.evaluate_expression(assignment.right), strength)
        lowering.end_continuous_assignment()

    def _lower_block(self, block: ast.ProceduralBlockSymbol, scope: Path) -> None:
        if block.procedureKind is not ast.ProceduralBlockKind.Final:
            self._owners[block] = self._lowering.lower_block(block, scope)
        elif block.body.bad:
            raise create_unsupported_error(block.body)
        else:
            self._owners[block] = Process(FINAL, scope, block.location)

    def _add_subroutine(self, subroutine: ast.SubroutineSymbol, scope: Path) -> None:
        self._owners[subroutine] = Process(COMBINATIONAL, scope, subroutine.location)

    def _lower_statement_scope(self, block: ast.StatementBlockSymbol, scope: Path) -> None:
        self._lower_members(block, (*scope, block.name) if block.name else scope)

    def _lower_generate_block(self, block: ast.GenerateBlockSymbol, scope: Path) -> None:
        if not block.isUninstantiated:
            self._lower_members(block, (*scope, block.externalName))

    def _lower_generate_array(self, array: ast.GenerateBlockArraySymbol, scope: Path) -> None:
        name = array.externalName
        for block in array.entries:
            if not block.isUninstantiated:
                self._lower_members(block, (*scope, f"{name}[{int(block.arrayIndex)}]"))

    def _lower_instance_array(self, array: ast.InstanceArraySymbol, scope: Path, name: str = "") -> None:
        for index, element in enumerate(array.elements, array.range.lower):
            element_name = f"{name or array.name}[{index}]"
            if type(element) is ast.InstanceArraySymbol:
                self._lower_instance_array(element, scope, element_name)
            elif type(element) is ast.InstanceSymbol:
                self._lower_instance(element, scope, element_name)
            else:
                self._lower_members([element], scope)

    def _lower_instance(self, instance: ast.InstanceSymbol, scope: Path, name: str = "") -> None:
        self._lowering.begin_continuous_assignment(scope, instance.location)
        self._ports.connect_instance(instance)
        self._lowering.end_continuous_assignment()
        path = (*scope, name or instance.name)
        box = self.abstractions.create_black_box(instance, path, self._is_stub(instance))
        if box is None:
            self._lower_body(instance, path)
            return
        self._boxed_symbols |= box.declared
        self._lowering.executed.update(box.checks)
        for port in instance.body.portList:
            if type(port) is ast.PortSymbol and port.internalSymbol is not None:
                self._name_variable(port.internalSymbol, path)

    def _reject_unknown_module(self, instance: ast.UninstantiatedDefSymbol, _: Path) -> None:
        raise SourceError(
            f"unknown module '{instance.definitionName}': a black box needs a declaration of its ports",
            instance.location,
        )

    def _lower_primitive(self, instance: ast.PrimitiveInstanceSymbol, scope: Path) -> None:
        lowering, primitive = self._lowering, instance.primitiveType
        lowering.begin_continuous_assignment(scope, instance.location)
        outputs, inputs = [], []
        for connection in instance.portConnections:
            if type(connection) is ast.AssignmentExpression:
                outputs.append(connection)
            else:
                inputs.append(lowering.evaluate_expression(connection))
        value = primitives.compute_output(instance, primitive, inputs)
        strength = primitives.get_strength(instance.syntax.parent, primitive.name)
        for output in outputs:
            lowering.drive_target(*lowering.convert_output(output, value), strength)
        lowering.end_continuous_assignment()

    def _lower_top_ports(self) -> list[tuple[list[Variable], set[str]]]:
        """Return the variables of each interface port, with the names of its modport's outputs."""
        interfaces = []
        for port in self.top.body.portList:
            if type(port) is ast.InterfacePortSymbol:
                (instance, modport), start_index = port.connection, len(self.named)
                self.ports.append((port, None))
                self._interfaces.append(instance)
                lower_instance = (
                    self._lower_instance_array
                    if type(instance) is ast.InstanceArraySymbol
                    else self._lower_instance
                )
                lower_instance(instance, (), port.name)
                outputs = {
                    member.name
                    for member in modport or ()
                    if getattr(member, "direction", None) is _Direction.Out
                }
                interfaces.append(([*dict.fromkeys(self.named[start_index:])], outputs))
            elif type(port) is not ast.PortSymbol or port.internalExpr is not None:
                raise create_unsupported_error(
                    port, f"a port of the top module cannot be an expression: {port.name!r:.40}"
                )
            elif not port.isNullPort:
                self.ports.append((port, self._ports.connect_top_port(port)))
        return interfaces

    _MEMBERS: ClassVar[dict[type, Callable[[Any, Any, Path], None]]] = {
        ast.NetSymbol: _name_variable,
        ast.VariableSymbol: _name_variable,
        ast.ContinuousAssignSymbol: _lower_assignment,
        ast.ProceduralBlockSymbol: _lower_block,
        ast.SubroutineSymbol: _add_subroutine,
        ast.StatementBlockSymbol: _lower_statement_scope,
        ast.GenerateBlockSymbol: _lower_generate_block,
        ast.GenerateBlockArraySymbol: _lower_generate_array,
        ast.InstanceSymbol: _lower_instance,
        ast.UninstantiatedDefSymbol: _reject_unknown_module,
        ast.InstanceArraySymbol: _lower_instance_array,
        ast.PrimitiveInstanceSymbol: _lower_primitive,
    }
