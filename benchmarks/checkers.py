"""Parses and validates solver output, independently of `portfolio`. There is one checker per command."""

import bz2
import gzip
import hashlib
import json
import lzma
import re
from abc import ABC, abstractmethod
from decimal import Decimal
from pathlib import Path

from pysat.solvers import Solver

from benchmarks.dimacs import read_instance
from benchmarks.peers import SAMPLE_COUNT

_DECOMPRESSORS = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
    ".lzma": lzma.decompress,
}


class WrongAnswerError(Exception):
    pass


class OutputChecker(ABC):
    arguments: tuple[str, ...]
    """The subcommand and options to pass to `portfolio`."""

    suffix = ".cnf"

    def prepare_input(self, instance: Path) -> bytes | None:
        """Return the decompressed input for all solvers, or None to skip `instance`."""
        text = _DECOMPRESSORS.get(instance.suffix, bytes)(instance.read_bytes())
        # Most reference solvers reject SATLIB's `%` trailer.
        return text.partition(b"\n%")[0] + b"\n"

    @abstractmethod
    def parse_answer(self, instance: bytes, output: bytes) -> str | None:
        """Return the answer in `output`, or None. Raises `WrongAnswerError` if its witness is invalid."""

    def are_consistent(self, left: str, right: str) -> bool:
        return left == right


class SatChecker(OutputChecker):
    arguments = ("solve",)

    def parse_answer(self, instance: bytes, output: bytes) -> str | None:
        verdicts = re.findall(rb"^s (\w+)", output, re.MULTILINE)
        if verdicts == [b"UNSATISFIABLE"]:
            return "unsat"
        if verdicts != [b"SATISFIABLE"]:
            return None
        true_literals = {
            int(token) for line in re.findall(rb"^v (.*)", output, re.MULTILINE) for token in line.split()
        } - {0}
        if conflicts := [literal for literal in true_literals if -literal in true_literals]:
            raise WrongAnswerError(
                f"model contains both a literal and its negation: variable {abs(conflicts[0])}"
            )
        true_count, is_xor = 0, False
        for token in re.sub(rb"[cpw].*", b"", instance).replace(b"x", b" x ").split():
            if token == b"x":
                is_xor = True
            elif literal := int(token):
                true_count += literal in true_literals
            elif not (true_count % 2 if is_xor else true_count):
                raise WrongAnswerError(f"model falsifies a clause of the instance: {is_xor=}, {true_count=}")
            else:
                true_count, is_xor = 0, False
        return "sat"


class QbfChecker(OutputChecker):
    arguments = ("solve",)

    def parse_answer(self, instance: bytes, output: bytes) -> str | None:
        """Accept QDIMACS output and DepQBF's format."""
        match = re.search(rb"^(?:s cnf )?(1|0|SAT|UNSAT)\b", output, re.MULTILINE)
        return None if match is None else "sat" if match[1] in (b"1", b"SAT") else "unsat"


class CountChecker(OutputChecker):
    arguments: tuple[str, ...] = ("count", "--ignore-header")

    def parse_answer(self, instance: bytes, output: bytes) -> str | None:
        match = re.search(rb"^c s (?:exact|approx) arb \S+ (\S+)", output, re.MULTILINE)
        return match[1].decode() if match else None

    def are_consistent(self, left: str, right: str) -> bool:
        """Compare weighted counts to the precision of the shorter one, clamped to 6 to 12 digits."""
        if left.isdigit() and right.isdigit():
            return left == right
        left_value, right_value = Decimal(left), Decimal(right)
        digit_count = max(6, min(12, *(len(value.as_tuple().digits) for value in (left_value, right_value))))
        return abs(left_value - right_value) <= abs(left_value).scaleb(1 - digit_count)


class EstimateChecker(CountChecker):
    arguments = (*CountChecker.arguments, "--epsilon", "0.8", "--delta", "0.2")

    def prepare_input(self, instance: Path) -> bytes | None:
        """Skip weighted instances, which ApproxMC does not support."""
        text = super().prepare_input(instance)
        return None if text is None or read_instance(text).weights else text

    def are_consistent(self, left: str, right: str) -> bool:
        """Each estimate may differ from the exact count by a factor of 1.8."""
        min_estimate, max_estimate = sorted(map(Decimal, (left, right)))
        return max_estimate <= min_estimate * Decimal("1.8") ** 2


class SampleChecker(OutputChecker):
    arguments = ("sample", "-n", str(SAMPLE_COUNT))

    def parse_answer(self, instance: bytes, output: bytes) -> str | None:
        lines = re.findall(rb"^([-\d ]*) 0$", output, re.MULTILINE)
        if len(lines) != SAMPLE_COUNT:
            return None
        formula = read_instance(instance)
        with Solver(name="cadical153", bootstrap_with=formula.clauses) as solver:
            for line in set(lines):
                sample = [*map(int, line.split())]
                if sorted(map(abs, sample)) != formula.projection or not solver.solve(sample):
                    raise WrongAnswerError(
                        f"sample is not a model projected onto the sampling set: {line!r:.80}"
                    )
        return "sampled"

    def are_consistent(self, left: str, right: str) -> bool:
        """The manifest contains model counts; only a count of 0 contradicts a sample."""
        return "0" not in (left, right)


class PropertyChecker(OutputChecker):
    arguments: tuple[str, ...] = ("check",)
    suffix = ".aig"

    def prepare_input(self, instance: Path) -> bytes | None:
        return instance.read_bytes() if instance.suffix == ".aig" else None

    def parse_answer(self, instance: bytes, output: bytes) -> str | None:
        """Combine the verdicts of all properties, in the format of `portfolio check` or `abc_peer.sh`."""
        verdicts = set(re.findall(rb"^(pass|fail|vacuous|timeout|unknown)\b", output, re.MULTILINE))
        return "fail" if b"fail" in verdicts else "pass" if verdicts == {b"pass"} else None


class ExplainChecker(OutputChecker):
    """Backbones must be equal. A core must be unsatisfiable; minimality is tested on up to 10 clauses."""

    arguments = ("explain", "--json")

    def parse_answer(self, instance: bytes, output: bytes) -> str | None:
        result = json.loads(output or "{}")
        if result.get("status") == "sat":
            return f"sat {hashlib.sha256(repr(result['backbone']).encode()).hexdigest()[:12]}"
        if result.get("status") != "unsat":
            return None
        clauses = read_instance(instance).clauses
        core = [clauses[clause_id - 1] for clause_id in result["core"]]
        for omitted_index in (len(core), *range(0, len(core), len(core) // 10 + 1)):
            with Solver(
                name="cadical195", bootstrap_with=core[:omitted_index] + core[omitted_index + 1 :]
            ) as solver:
                if solver.solve() != (omitted_index < len(core)):
                    raise WrongAnswerError(
                        f"expected a minimal unsatisfiable core, got {len(core)} clauses that are "
                        + (
                            f"unsatisfiable without index {omitted_index}"
                            if omitted_index < len(core)
                            else "satisfiable"
                        )
                    )
        return "unsat"

    def are_consistent(self, left: str, right: str) -> bool:
        return left.startswith(right) or right.startswith(left)


CHECKERS = {
    "explain": ExplainChecker(),
    "check": PropertyChecker(),
    "solve": SatChecker(),
    "qbf": QbfChecker(),
    "count": CountChecker(),
    "estimate": EstimateChecker(),
    "sample": SampleChecker(),
}
