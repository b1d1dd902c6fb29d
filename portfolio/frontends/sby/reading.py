"""The commands of a Yosys script that read sources, with the macros in scope for each command."""

import getopt
import glob
import os
import re
from collections.abc import Iterator

from portfolio.frontends.systemverilog.file_lists import FileList, split_definition
from portfolio.frontends.systemverilog.options import KINDS, Rule, Source
from portfolio.frontends.systemverilog.source_files import create_macro_source, read_source

_NEUTRAL_FLAGS = {
    *("-sv", "-noopt", "-nomem2reg", "-mem2reg", "-nomeminit", "-noblackbox", "-noautowire"),
    *("-nodisplay", "-nodpi", "-pwires", "-specify", "-debug"),
}
_READ_RULES = {
    "-noassert": ("assert", "remove"),
    "-noassume": ("assume", "remove"),
    "-norestrict": ("restrict", "remove"),
    "-assume-asserts": ("assert", "assume"),
    "-assert-assumes": ("assume", "assert"),
}
_SLANG_OPTIONS = """top= std= timescale= define-macro= include-directory= threads= unroll-limit= single-unit
    no-synthesis-define no-proc keep-hierarchy best-effort-hierarchy ignore-timing allow-use-before-declare
    relax-enum-conversions allow-toplevel-iface-ports ignore-assertions
    no-default-translate-off-format""".split()  # noqa: SIM905


class SourceReader:
    def __init__(self, project_path: str, directory: str) -> None:
        """`directory` contains the task's files."""
        self.sources: list[Source] = [create_macro_source({"YOSYS": "1"})]
        self.rules: list[Rule] = []
        self.includes: list[str] = []
        self.libraries: list[str] = []
        self.warnings: list[str] = []
        self.is_deferred = False
        """Whether Yosys has read modules that it has not elaborated yet."""

        self._project_path, self._directory = project_path, directory
        self._defaults: list[str] = []
        self._scoped_names: set[str] = set()

    def run_read_command(self, tokens: Iterator[str]) -> None:
        flag = next(tokens)
        if flag in ("-define", "-undef"):
            self.define_macros(iter([f"-{flag[1].upper()}{token}" for token in tokens]))
        elif flag == "-incdir":
            self.includes += map(self.resolve_path, tokens)
        elif flag in ("-formal", "-sv", "-sv2005", "-sv2009", "-sv2012", "-vlog95", "-vlog2k"):
            self.read_verilog(iter([flag if flag == "-formal" else "-sv", "-defer", *tokens]))
        else:
            raise create_flag_error(flag)

    def read_verilog(self, tokens: Iterator[str]) -> None:
        macros, files, flags = dict[str, str](), [], set()
        for token in (tokens := iter([*self._defaults, *tokens])):
            if token.startswith("-D"):
                macros.update([split_definition(token[2:] or next(tokens), "")])
            elif token.startswith("-I"):
                self.includes.append(self.resolve_path(token[2:] or next(tokens)))
            elif token in (*_READ_RULES, *_NEUTRAL_FLAGS, "-formal", "-nosynthesis", "-defer"):
                flags.add(token)
            elif token.startswith("-"):
                raise create_flag_error(token)
            else:
                files.append(token)
        if {"-assume-asserts", "-assert-assumes"} <= flags:
            raise ValueError("-assume-asserts and -assert-assumes cannot be combined")
        if "-formal" in flags or "-nosynthesis" not in flags:
            macros["FORMAL" if "-formal" in flags else "SYNTHESIS"] = "1"
        self.is_deferred |= "-defer" in flags
        paths = self._add_sources(files, macros)
        rules = [rule for flag, rule in _READ_RULES.items() if flag in flags]
        self.rules += [Rule(frozenset({kind}), action, paths=paths) for kind, action in rules]

    def read_slang(self, tokens: Iterator[str]) -> tuple[str | None, dict[str, str]]:
        """Return the top module, and its parameters."""
        options, files = getopt.gnu_getopt(list(tokens), "D:I:G:j:W:f:F:", _SLANG_OPTIONS)
        flags, parameters = dict(options), dict[str, str]()
        macros = {} if "--no-synthesis-define" in flags else {"SYNTHESIS": "1"}
        for flag, value in options:
            if flag in ("-D", "--define-macro"):
                macros.update([split_definition(value)])
            elif flag in ("-I", "--include-directory"):
                self.includes.append(self.resolve_path(value))
            elif flag in ("-f", "-F"):
                file_list, path = FileList(), self.resolve_path(value)
                file_list.add_list(path, os.path.dirname(path) if flag == "-F" else self._directory)
                files += map(glob.escape, map(os.path.abspath, file_list.files))
                macros |= file_list.defines
                self.includes += file_list.includes
                self.libraries += file_list.libraries
            elif flag == "-G":
                parameters.update([split_definition(value)])
        self.sources.append(create_macro_source({"YOSYS": None}))
        paths = self._add_sources(files, macros)
        self.sources.append(create_macro_source({"YOSYS": "1"}))
        if "--ignore-assertions" in flags:
            self.rules.append(Rule(KINDS, "remove", paths=paths))
        return flags.get("--top"), parameters

    def define_macros(self, tokens: Iterator[str]) -> None:
        for token in tokens:
            if not token.startswith(("-D", "-U")):
                raise create_flag_error(token)
            name, value = split_definition(token[2:] or next(tokens), "")
            if name.startswith("-"):
                self.warnings.append(f"invalid macro name {name}: definition ignored")
            else:
                self.sources.append(create_macro_source({name: value if token.startswith("-D") else None}))

    def set_defaults(self, tokens: Iterator[str]) -> None:
        if (flag := next(tokens)) not in ("-add", "-clear"):
            raise create_flag_error(flag)
        self._defaults = [*self._defaults, *tokens] if flag == "-add" else []

    def resolve_path(self, path: str, is_pattern: bool = False) -> str:
        """SymbiYosys runs the script in `TASK/src` under the project directory; `path` may leave it."""
        path, base = os.path.normpath(path.strip('"')), self._directory
        if path.startswith(os.pardir + os.sep):
            base = os.path.join(os.path.dirname(os.path.abspath(self._project_path)), "task", "src")
        return os.path.normpath(os.path.join(glob.escape(base) if is_pattern else base, path))

    def _add_sources(self, patterns: list[str], macros: dict[str, str]) -> frozenset[str]:
        """`macros` apply only to the matched files, unless already defined. Return the files' paths."""
        sources: list[Source] = []
        for pattern in patterns:
            if not (matches := sorted(glob.glob(self.resolve_path(pattern, is_pattern=True)))):
                raise ValueError(f"{pattern} is not among the task's files")
            sources += map(read_source, matches)
        self._reject_ambiguous_macros(self._scoped_names - macros.keys(), sources)
        self._scoped_names |= macros.keys()
        for source in sources:
            _reject_untranslated_assumptions(source)
        prologue = epilogue = ""
        for name, value in macros.items():
            marker = f"portfolio_scoped_{name}"
            prologue += f"`ifndef {name}\n{create_macro_source({name: value, marker: ''}).text}`endif\n"
            epilogue += f"`ifdef {marker}\n{create_macro_source({name: None, marker: None}).text}`endif\n"
        self.sources += [Source("", prologue), *sources, Source("", epilogue)]
        return frozenset(source.path for source in sources)

    def _reject_ambiguous_macros(self, expired_names: set[str], sources: list[Source]) -> None:
        """In Yosys, a command's macro persists if a source also defines it, which is not tracked."""
        if not expired_names:
            return
        texts = [source.text for source in (*self.sources, *sources) if source.path]
        for directory, _, names in os.walk(self._directory):
            for path in filter(os.path.isfile, (os.path.join(directory, name) for name in names)):
                with open(path, errors="replace") as file:
                    texts.append(file.read())
        for name in sorted(expired_names):
            if any(re.search(rf"^\s*`define\s+{re.escape(name)}\b", text, re.MULTILINE) for text in texts):
                raise ValueError(
                    f"{name} is defined both by an earlier command and by a source: use `read -define`"
                )


def create_flag_error(token: str) -> ValueError:
    return ValueError(f"the argument {token} is not supported")


def _reject_untranslated_assumptions(source: Source) -> None:
    """Yosys skips translate_off regions, so an assumption in one could mask a SymbiYosys failure."""
    for region in source.text.split("translate_off")[1:]:
        if re.search(r"(?i)(\b|_)(assume|restrict)\w*\s*(\(|property)", region.partition("translate_on")[0]):
            raise ValueError(
                f"{os.path.basename(source.path)} has an assumption after translate_off: use `ifdef"
            )
