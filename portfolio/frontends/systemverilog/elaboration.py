"""Parses and elaborates the sources with slang."""

import filecmp
import os
import re
from typing import Any

import pyslang
from pyslang import Diags, ast, driver, syntax

from portfolio.frontends.systemverilog import syntax_edits
from portfolio.frontends.systemverilog.calls import GLOBAL_CLOCK
from portfolio.frontends.systemverilog.diagnostics import DiagnosticFilter
from portfolio.frontends.systemverilog.errors import SourceError
from portfolio.frontends.systemverilog.netlist import SourceWarning
from portfolio.frontends.systemverilog.options import EVERY_MODULE, LoadOptions, Source
from portfolio.frontends.systemverilog.source_files import SourceMap, read_source, require_identifier
from portfolio.frontends.systemverilog.syntax_edits import SyntaxIndex, get_enclosing_module

_ARGUMENTS = """slang --threads 1 --std 1800-2023 --timescale 1ns/1ns --error-limit 0
    --allow-use-before-declare --relax-enum-conversions --relax-string-conversions
    --allow-toplevel-iface-ports --disable-instance-caching
    --max-parse-depth 200000 --max-generate-steps 4000000 --max-constexpr-steps 20000000
    --max-constexpr-depth 1024 --max-hierarchy-depth 1024"""

_REPAIRABLE = {Diags.NoGlobalClocking, Diags.MixingOrderedAndNamedPorts, Diags.DuplicatePortConnection}
_PARAMETER_VALUE = re.compile(r"""[-+]?[\w.]+|-?\d*'[\w?]+|"[^"\\\n]*\"""", re.ASCII)


class Elaborator:
    def __init__(self, options: LoadOptions) -> None:
        self.options = options
        self._driver = driver.Driver()
        self._driver.addStandardArgs()
        self._driver.parseCommandLine(_ARGUMENTS)
        self._driver.processOptions(False)
        self._bag = self._driver.createOptionBag()
        self.source_map = SourceMap(self._driver.sourceManager, options.working_directory)
        self.warnings: list[SourceWarning] = []
        self.unknown_modules: dict[str, SourceWarning] = {}
        """By name. Each is an error, unless only black boxes instantiate the module."""

        self._filter = DiagnosticFilter(self._driver.diagEngine, self.source_map)
        self._trees: list[syntax.SyntaxTree] = []
        """Diagnostics refer to their trees, which must therefore stay alive."""

    def parse_design(self) -> None:
        options, preprocessor = self.options, self._bag.preprocessorOptions
        directories = [*options.include_directories, options.working_directory or "."]
        directories += dict.fromkeys(
            os.path.dirname(source.path) or "." for source in options.sources if source.path
        )
        preprocessor.additionalIncludePaths = directories
        self._bag.preprocessorOptions = preprocessor
        self._sources = list(options.sources)
        self._parse_sources()

    def order_range_selects(self) -> None:
        self._set_tree(syntax_edits.order_range_selects(self._tree))

    def elaborate_top(self) -> ast.InstanceSymbol:
        """Return the top instance."""
        name = self.options.top or self._find_marked_top()
        # A module that contains only bind directives is a second top, as it is in a simulator.
        binders, is_repaired = self._list_binders(), False
        while True:
            self._compile_design([name, *binders] if name else [])
            diagnostics = list(self.compilation.getSemanticDiagnostics())
            codes = {diagnostic.code for diagnostic in diagnostics}
            if Diags.UnknownModule in codes and self._add_libraries(diagnostics):
                self._parse_sources()
                is_repaired = False
            elif is_repaired or not codes & _REPAIRABLE:
                break
            else:
                self._repair_dialect(diagnostics)
                is_repaired = True
        if self.options.selections:
            self.unknown_modules = {
                diagnostic.args[0]: self._filter.describe_message(diagnostic)
                for diagnostic in diagnostics
                if diagnostic.code == Diags.UnknownModule
            }
            diagnostics = [diagnostic for diagnostic in diagnostics if diagnostic.code != Diags.UnknownModule]
        tops = [top for top in self.compilation.getRoot().topInstances if top.name not in binders]
        if len(tops) < 2 and (errors := self._filter.list_errors(diagnostics, self.index)):
            raise self._filter.create_error(errors)
        self.warnings += self._filter.list_warnings(diagnostics)
        self.redefinitions = [
            self._filter.describe_message(diagnostic)
            for diagnostic in diagnostics
            if diagnostic.code == Diags.Redefinition
        ]
        if len(tops) > 1:
            names = ", ".join(sorted(top.name for top in tops))
            raise SourceError(f"ambiguous top module: pass --top with one of {names}")
        if not tops:
            raise SourceError("no top-level module found")
        self._check_parameters(tops[0])
        self._check_binds(tops[0])
        return tops[0]

    def _parse_sources(self) -> None:
        if errors := self._parse_buffers():
            error_paths = {self.source_map.get_source_path(error.location) for error in errors}
            self._sources = [
                source._replace(text=syntax_edits.repair_tokens(source.text))
                if source.path in error_paths
                else source
                for source in self._sources
            ]
            if self._parse_buffers():
                raise self._filter.create_error(errors)
        if self.options.is_sby_task:
            self._reject_ambiguous_includes()
        if self.options.module_parameters:
            self._set_parameter_defaults()

    def _parse_buffers(self) -> list[pyslang.Diagnostic]:
        """Return the errors. Macros persist across files, but `default_nettype does not."""
        reset = Source("", "`default_nettype wire\n")
        buffers = [self.source_map.add_source(unit) for source in self._sources for unit in (reset, source)]
        self._set_tree(syntax.SyntaxTree.fromBuffers(buffers, self._driver.sourceManager, self._bag))
        self._trees.append(self._tree)
        return self._filter.list_errors(self._tree.diagnostics, self.index)

    def _reject_ambiguous_includes(self) -> None:
        """Yosys uses a different search order, with separate include directories for each command."""
        directories = [*self.options.include_directories, self.options.working_directory or "."]
        for include in self._tree.getIncludeDirectives():
            if not include.buffer:
                continue
            resolved_path = self._driver.sourceManager.getFullPath(include.buffer.id)
            for path in (os.path.join(directory, include.path) for directory in directories):
                if os.path.isfile(path) and not filecmp.cmp(path, resolved_path, shallow=False):
                    raise SourceError(
                        f"ambiguous include: several different files match {include.path}",
                        include.syntax.sourceRange.start,
                    )

    def _find_marked_top(self) -> str | None:
        for module in self._tree.root.members if self.options.is_sby_task else ():
            names = [
                spec.getFirstToken().valueText
                for attribute in module.attributes
                for spec in attribute.specs
                if isinstance(spec, syntax.SyntaxNode)
            ]
            if "top" in names and isinstance(module, syntax.ModuleDeclarationSyntax):
                return str(module.header.name.valueText)
        return None

    def _set_parameter_defaults(self) -> None:
        defaults, overridden = self.options.module_parameters, set[tuple[str, str]]()
        for values in defaults.values():
            _format_overrides(values)
        self._set_tree(syntax_edits.set_parameter_defaults(self._tree, defaults, overridden))
        members = self._tree.root.members
        modules = {
            member.header.name.valueText
            for member in members
            if isinstance(member, syntax.ModuleDeclarationSyntax)
        }
        for module, values in defaults.items():
            if module not in (*modules, EVERY_MODULE):
                self.warnings.append(SourceWarning(f"chparam ignored: unknown module {module}", None))
            elif missing_names := [name for name in values if (module, name) not in overridden]:
                raise SourceError(f"{module} has no parameter {missing_names[0]}")

    def _repair_dialect(self, diagnostics: list[pyslang.Diagnostic]) -> None:
        codes, prefers_last = {diagnostic.code for diagnostic in diagnostics}, self.options.is_sby_task
        if Diags.NoGlobalClocking in codes:
            self._set_tree(syntax_edits.replace_global_clock(self._tree))
        if codes & (_REPAIRABLE - {Diags.NoGlobalClocking}):
            self._set_tree(syntax_edits.remove_redundant_connections(self._tree, prefers_last))
            self.warnings += [
                self._filter.describe_message(diagnostic)
                for diagnostic in diagnostics
                if diagnostic.code == Diags.DuplicatePortConnection
            ]

    def _set_tree(self, tree: syntax.SyntaxTree) -> None:
        self._tree, self.index = tree, SyntaxIndex(tree)

    def _compile_design(self, tops: list[str]) -> None:
        settings = self._bag.compilationOptions
        self._tops = set(tops)
        settings.topModules, settings.paramOverrides = self._tops, _format_overrides(self.options.parameters)
        self._bag.compilationOptions = settings
        self.compilation = compilation = ast.Compilation(self._bag)
        for name in ("$anyconst", "$anyseq"):
            compilation.addSystemSubroutine(
                ast.NonConstantFunction(name, compilation.logicType, 0, [compilation.intType])
            )
        for name in ("$initstate", GLOBAL_CLOCK):
            compilation.addSystemSubroutine(ast.NonConstantFunction(name, compilation.logicType))
        compilation.addSyntaxTree(self._tree)

    def _list_binders(self) -> list[str]:
        modules = {get_enclosing_module(bind) for bind in self.index.binds} - {None}
        return [
            module.header.name.valueText
            for module in modules
            if all(member.kind is syntax.SyntaxKind.BindDirective for member in module.members)
            and module.header.name.valueText != self.options.top
            and (self.options.top is None or not self._is_instantiated(module.header.name.valueText))
        ]

    def _is_instantiated(self, name: str) -> bool:
        instantiations: list[Any] = []
        self._tree.root.visit(lookup_table={syntax.SyntaxKind.HierarchyInstantiation: instantiations.append})
        return any(instantiation.type.valueText == name for instantiation in instantiations)

    def _add_libraries(self, diagnostics: list[pyslang.Diagnostic]) -> bool:
        """Return whether a library directory has a file for some unknown module."""
        loaded_paths, old_count = {source.path for source in self._sources}, len(self._sources)
        for name in dict.fromkeys(
            diagnostic.args[0] for diagnostic in diagnostics if diagnostic.code == Diags.UnknownModule
        ):
            directories = self.options.library_directories
            paths = [
                os.path.join(directory, name + suffix)
                for directory in directories
                for suffix in (".v", ".sv")
            ]
            path = next(filter(os.path.isfile, paths), None)
            if path is not None and path not in loaded_paths:
                self._sources.append(read_source(path))
        return len(self._sources) > old_count

    def _check_parameters(self, top: ast.InstanceSymbol) -> None:
        valid_names = [parameter.name for parameter in top.body.parameters if not parameter.isLocalParam]
        for name in self.options.parameters:
            if name not in valid_names:
                raise SourceError(
                    f"{top.name} has no parameter {name}; valid: {', '.join(valid_names) or 'none'}",
                    top.location,
                )

    def _check_binds(self, top: ast.InstanceSymbol) -> None:
        """Slang ignores a bind in a module that is not instantiated, and so the assertions that it adds."""
        if not self.index.binds:
            return
        definitions = [
            definition
            for definition in self.compilation.getDefinitions()
            if isinstance(definition, ast.DefinitionSymbol)
        ]
        used_modules = {
            top.name,
            *self._list_binders(),
            *(definition.name for definition in definitions if definition.instanceCount),
        }
        for bind in self.index.binds:
            module = get_enclosing_module(bind)
            is_ignored = module is not None and module.header.name.valueText not in used_modules
            if is_ignored and bind.target.getFirstToken().valueText in (*used_modules, "$root"):
                cause = f"bind would be ignored: {module.header.name.valueText} is not instantiated"
                raise SourceError(cause, bind.sourceRange.start)


def _format_overrides(parameters: Any) -> list[str]:
    for name, value in parameters.items():
        if not _PARAMETER_VALUE.fullmatch(value):
            raise SourceError(f"the parameter {name} must be a number or a quoted string, got {value!r}")
    return [f"{require_identifier(name)}={_to_sized_literal(value)}" for name, value in parameters.items()]


def _to_sized_literal(value: str) -> str:
    """Slang rejects an unsized literal that does not fit in 32 signed bits."""
    digits = value.removeprefix("-")
    if not digits.isdigit() or len(digits) > 1000 or int(digits) < 1 << 31:
        return value
    return f"{value[: -len(digits)]}{int(digits).bit_length() + 1}'sd{digits}"
