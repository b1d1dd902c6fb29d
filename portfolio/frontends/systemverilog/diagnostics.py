"""Decides which of slang's diagnostics are errors, which are warnings, and which are waived."""

from collections.abc import Iterable

import pyslang
from pyslang import Diags

from portfolio.formats.errors import NOT_TEXT
from portfolio.frontends.systemverilog.errors import SourceError
from portfolio.frontends.systemverilog.netlist import SourceWarning
from portfolio.frontends.systemverilog.source_files import SourceMap
from portfolio.frontends.systemverilog.syntax_edits import SyntaxIndex

_WARNINGS = {
    Diags.IndexOOB,
    Diags.RangeOOB,
    Diags.RangeWidthOOB,
    Diags.PortWidthExpand,
    Diags.PortWidthTruncate,
}
"""Shown to the user. The standard defines what each of these does."""

_WAIVED = {
    Diags.MisplacedTrailingSeparator,
    # Hierarchy lowering merges equivalent redeclarations of a signal, and rejects all others.
    Diags.Redefinition,
}
_FREE_VARIABLE_ERRORS = {
    Diags.NotAllowedInModule,
    Diags.NotAllowedInInterface,
    Diags.NotAllowedInGenerate,
    Diags.ImplicitNotAllowed,
}
_FAILURES = pyslang.DiagnosticSeverity.Error, pyslang.DiagnosticSeverity.Fatal
_MAX_ERRORS = 10


class DiagnosticFilter:
    def __init__(self, engine: pyslang.DiagnosticEngine, source_map: SourceMap) -> None:
        self._engine, self._source_map = engine, source_map

    def list_errors(
        self, diagnostics: Iterable[pyslang.Diagnostic], index: SyntaxIndex
    ) -> list[pyslang.Diagnostic]:
        return [diagnostic for diagnostic in diagnostics if self._is_error(diagnostic, index)]

    def list_warnings(self, diagnostics: Iterable[pyslang.Diagnostic]) -> list[SourceWarning]:
        return [
            self.describe_message(diagnostic) for diagnostic in diagnostics if diagnostic.code in _WARNINGS
        ]

    def describe_message(self, diagnostic: pyslang.Diagnostic) -> SourceWarning:
        message = (
            NOT_TEXT if diagnostic.code == Diags.EmbeddedNull else self._engine.formatMessage(diagnostic)
        )
        return SourceWarning(message, diagnostic.location)

    def create_error(self, errors: list[pyslang.Diagnostic]) -> SourceError:
        messages = dict.fromkeys(
            self._source_map.describe_message(*self.describe_message(error)) for error in errors[:_MAX_ERRORS]
        )
        return SourceError("; ".join(messages))

    def _is_error(self, diagnostic: pyslang.Diagnostic, index: SyntaxIndex) -> bool:
        code = diagnostic.code
        if code == Diags.ProtectedEnvelope:
            return True
        # The location is omitted, so that no pragma in the source can waive an error.
        if self._engine.getSeverity(code, pyslang.SourceLocation.NoLocation) not in _FAILURES:
            return False
        if code == Diags.ExpectedToken and diagnostic.args == ["property"]:
            return False  # An immediate `restrict`.
        if code in _FREE_VARIABLE_ERRORS:
            get_position = self._source_map.get_position
            positions = {get_position(declaration.rand.location) for declaration in index.free_declarations}
            return get_position(diagnostic.location) not in positions
        return code not in _WAIVED and code not in _WARNINGS
