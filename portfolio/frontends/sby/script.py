"""Interprets a task's Yosys script as options for the front end. An unknown command is an error."""

import getopt
import os
import re
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from portfolio.frontends.sby.config import TaskConfig
from portfolio.frontends.sby.reading import SourceReader, create_flag_error
from portfolio.frontends.systemverilog.errors import SourceError
from portfolio.frontends.systemverilog.options import (
    EVERY_MODULE,
    INSTANCE,
    KINDS,
    MODULE,
    SIGNAL,
    STUB,
    LoadOptions,
    Rule,
    Selection,
)

_WORD = re.compile(r'"[^"]*";*|\S+')
_NEUTRAL_COMMANDS = re.compile(
    r"(proc(_\w+)?|opt(_\w+)?|memory(_(collect|dff|map|nordff|share|unpack))?|write_\w+|flatten|clean|stat|"
    r"simplemap|aigmap|dffunmap|wreduce|alumacc|share|peepopt|splitnets|autoname|uniquify|"
    r"log|echo|ls|dump|show)( .*)?|"
    r"plugin -i (\S*/)?slang(\.so)?|read -(no)?verific|techmap|check|select -clear|"
    r"rename -(witness|enumerate|hide|src|wire)( .*)?|setundef( -undriven)? -anyseq( -undriven)?|"
    r"setattr( -mod)? -(set keep\w* \d|unset keep\w*)( .*)?"
)
"""Commands with no effect on any property."""

_NEUTRAL_HIERARCHY_FLAGS = {
    *("-check", "-simcheck", "-smtcheck", "-auto-top", "-purge_lib", "-keep_portwidths", "-nokeep_prints"),
    *("-flatten", "-ifx", "-memx", "-nomem", "-rdff", "-nordff", "-nokeepdc"),
}
_SELECTION = re.compile(
    r"(?:\\?(?P<module>[\w.*?]+)/)?(?:(?P<prefix>[wct]):)?\\?(?P<name>[\w.*?][\w.*?$\[\]]*)"
)
_SELECTION_KINDS = {"w": (SIGNAL,), "c": (INSTANCE,), None: (SIGNAL, INSTANCE)}
_CONVERSIONS = {"-assert2assume", "-assume2assert", "-live2fair", "-fair2live"}
_ASSUMPTIONS = frozenset({"assume", "restrict"})


class Script:
    def __init__(self, config: TaskConfig, directory: str) -> None:
        """`directory` contains the task's files."""
        self._config, self._directory = config, directory
        self._reader = SourceReader(config.path, directory)
        self.warnings = self._reader.warnings
        self._parameters: dict[str, dict[str, str]] = {}
        """By module. The empty name denotes the top module until a command specifies it."""

        self._top: str | None = None
        self._multiclock = config.options.get("multiclock") == "on"
        self._checks_contention = False
        self._selections: list[Selection] = []

    def build_options(self) -> LoadOptions:
        reader = self._reader
        for line_number, line in self._config.script:
            for tokens in _split_commands(line):
                self._run_command(tokens, line_number)
        if not any(source.path for source in reader.sources):
            raise SourceError(f"{self._config.path}: the [script] section reads no source file")
        return LoadOptions(
            reader.sources,
            self._top,
            self._parameters.pop("", {}) | self._parameters.pop(self._top or "", {}),
            reader.includes,
            reader.libraries,
            self._multiclock,
            is_sby_task=True,
            checks_contention=self._checks_contention,
            rules=[*reader.rules, *self._list_mode_rules()],
            module_parameters=self._parameters,
            working_directory=os.path.realpath(self._directory),
            selections=self._selections,
        )

    def _list_mode_rules(self) -> list[Rule]:
        options, mode = self._config.options, self._config.mode
        enabled_kinds = {"cover": {"cover"}, "live": {"assert", "live", "fair"}}.get(mode, {"assert"})
        if options.get("cover_assert") == "on":
            enabled_kinds.add("assert")
        rules = [Rule(KINDS - enabled_kinds - _ASSUMPTIONS, "remove"), Rule(frozenset({"cover"}), "late")]
        if mode == "live":
            rules.append(Rule(frozenset({"assert"}), "assume"))
        elif mode != "prove" and "skip" in options:
            rules.append(Rule(frozenset(enabled_kinds), "skip-steps", int(options["skip"])))
        return rules

    def _run_command(self, tokens: list[str], line_number: int) -> None:
        try:
            if _NEUTRAL_COMMANDS.fullmatch(" ".join(tokens)):
                return
            if tokens[0] not in self._COMMANDS:
                raise ValueError("this command is not supported")
            self._COMMANDS[tokens[0]](self, iter(tokens[1:]))
        except (ValueError, getopt.GetoptError, StopIteration) as error:
            cause = str(error) or "missing required argument"
            raise SourceError(f"{self._config.path}:{line_number}: {tokens[0]}: {cause}") from None

    def _read_slang(self, tokens: Iterator[str]) -> None:
        top, parameters = self._reader.read_slang(tokens)
        self._top = top or self._top
        self._parameters.setdefault(top or "", {}).update(parameters)

    def _set_hierarchy(self, tokens: Iterator[str]) -> None:
        values = {}
        for token in tokens:
            if token == "-top":
                self._top = next(tokens).removeprefix("\\")
            elif token == "-chparam":
                name = next(tokens)
                values[name] = next(tokens)
            elif token == "-libdir":
                self._reader.libraries.append(self._reader.resolve_path(next(tokens)))
            elif token not in _NEUTRAL_HIERARCHY_FLAGS:
                raise create_flag_error(token)
        self._set_parameters(self._top or "", values)
        self._reader.is_deferred = False

    def _change_parameters(self, tokens: Iterator[str]) -> None:
        values, modules = {}, []
        for token in tokens:
            if token == "-set":
                name = next(tokens)
                values[name] = next(tokens)
            elif not re.fullmatch(r"\\?[\w$.]+", token):
                raise create_flag_error(token)
            else:
                modules.append(token.removeprefix("\\"))
        for module in modules or [EVERY_MODULE, *self._parameters]:
            overrides = self._parameters.get(module, {})
            is_named = modules or module == EVERY_MODULE
            self._set_parameters(
                module, {name: value for name, value in values.items() if is_named or name in overrides}
            )

    def _set_parameters(self, module: str, values: dict[str, str]) -> None:
        for name, value in values.items():
            if "'s" in value.lower():
                raise ValueError(
                    f"parameter {name}: expected an unsigned literal (Yosys ignores `s`), got {value}"
                )
            self._parameters.setdefault(module, {})[name] = value

    def _run_chformal(self, tokens: Iterator[str]) -> None:
        if self._reader.is_deferred:
            raise ValueError("requires a preceding `hierarchy` or `prep` (Yosys would change nothing)")
        kinds, actions = set[str](), []
        for token in tokens:
            if token[1:] in KINDS:
                kinds |= _expand_kind(token[1:])
            elif token in ("-remove", "-early", "-skip"):
                actions.append((KINDS, token[1:], int(next(tokens)) if token == "-skip" else 0))
            elif token in _CONVERSIONS:
                old_kind, new_kind = token[1:].split("2")
                actions.append((_expand_kind(old_kind), new_kind, 0))
            else:
                raise create_flag_error(token)
        if len(actions) != 1:
            raise ValueError(
                f"expected one action, got {len(actions)}: {[action[1] for action in actions]!r:.60}"
            )
        ((scope, action, frame_count),), paths = (
            actions,
            frozenset(source.path for source in self._reader.sources),
        )
        self._reader.rules.append(Rule(scope & (kinds or KINDS), action, frame_count, paths))

    def _infer_tristates(self, tokens: Iterator[str]) -> None:
        for token in tokens:
            if token not in ("-formal", "-merge", "-logic"):
                raise create_flag_error(token)
            self._checks_contention |= token == "-formal"

    def _add_cutpoints(self, tokens: Iterator[str]) -> None:
        for token in (next(tokens), *tokens):
            if token == "-blackbox":
                self._selections.append(Selection((STUB,), "*"))
            elif token != "-noscopeinfo":
                self._selections.append(_parse_selection(token))

    def _add_black_boxes(self, tokens: Iterator[str]) -> None:
        for token in (next(tokens), *tokens):
            if "/" in token or ":" in token:
                raise create_flag_error(token)
            self._selections.append(_parse_selection(token))

    def _enable_multiclock(self, tokens: Iterator[str]) -> None:
        for token in tokens:
            raise create_flag_error(token)
        self._multiclock = True

    def _require_one_clock(self, _: Iterator[str]) -> None:
        if self._multiclock:
            raise ValueError("this command is not supported with multiclock")

    _COMMANDS: ClassVar[dict[str, Callable[[Any, Iterator[str]], None]]] = {
        "read": lambda self, tokens: self._reader.run_read_command(tokens),
        "read_verilog": lambda self, tokens: self._reader.read_verilog(tokens),
        "verilog_defines": lambda self, tokens: self._reader.define_macros(tokens),
        "verilog_defaults": lambda self, tokens: self._reader.set_defaults(tokens),
        "read_slang": _read_slang,
        "hierarchy": _set_hierarchy,
        "prep": _set_hierarchy,
        "chparam": _change_parameters,
        "chformal": _run_chformal,
        "cutpoint": _add_cutpoints,
        "blackbox": _add_black_boxes,
        "tribuf": _infer_tristates,
        "clk2fflogic": _enable_multiclock,
        "async2sync": _require_one_clock,
    }


def _parse_selection(token: str) -> Selection:
    """Accept `MODULE`, `t:MODULE`, `MODULE/NAME`, and `w:NAME` or `c:NAME` with an optional `MODULE/`."""
    match = _SELECTION.fullmatch(token)
    if not match or (match["module"] and match["prefix"] == "t"):
        raise create_flag_error(token)
    if match["prefix"] == "t" or not (match["module"] or match["prefix"]):
        return Selection((MODULE,), match["name"])
    return Selection(_SELECTION_KINDS[match["prefix"]], match["name"], match["module"] or EVERY_MODULE)


def _expand_kind(kind: str) -> frozenset[str]:
    return _ASSUMPTIONS if kind == "assume" else frozenset({kind})


def _split_commands(line: str) -> Iterator[list[str]]:
    tokens: list[str] = []
    for token in _WORD.findall(line):
        if token.startswith("#"):
            break
        tokens += filter(None, [token.rstrip(";")])
        if token.endswith(";") and tokens:
            yield tokens
            tokens = []
    if tokens:
        yield tokens
