"""Loads the input of a `solve` job, and detects CNF, QBF or iCNF from its content."""

import io
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

from portfolio.formats import InputError, Limits
from portfolio.formats.dimacs import read_blocks
from portfolio.formats.literals import read_literals
from portfolio.formats.prenex import to_prenex
from portfolio.formats.qcir import is_qcir, read_qcir
from portfolio.formats.stream import iter_line_blocks
from portfolio.kinds.base import Goal
from portfolio.kinds.certified import CertifiedCnfGoal
from portfolio.kinds.cnf import CnfGoal
from portfolio.kinds.incremental import ScriptGoal
from portfolio.kinds.qbf import QbfGoal
from portfolio.problems import Cnf, Qbf, Script


def load_input(
    file: BinaryIO, input_format: str, params: Mapping[str, Any], limits: Limits
) -> tuple[Goal, list[str]]:
    if input_format == "literals":
        return _make_goal(read_literals(file.read(), limits, params["variables"]), params), []
    blocks = iter_line_blocks(file, limits)
    first_block = next(blocks, b"")
    blocks = itertools.chain([first_block], blocks)
    if is_qcir(first_block):
        circuit, names = to_prenex(read_qcir(blocks), limits)
        return _make_goal(circuit, params, names), []
    problem, warnings = read_blocks(blocks, limits, params["ignore_header"])
    return _make_goal(problem, params), warnings


def _make_goal(problem: Cnf | Qbf | Script, params: Mapping[str, Any], names: Sequence[str] = ()) -> Goal:
    if not (params["certify"] or params["proof"]):
        if isinstance(problem, Qbf):
            return QbfGoal(problem, names)
        return ScriptGoal(problem) if isinstance(problem, Script) else CnfGoal(problem)
    if isinstance(problem, Cnf) and not problem.parts:
        return CertifiedCnfGoal(problem, params["proof"])
    input_kind = {Cnf: "XOR lines", Qbf: "a quantified formula", Script: "iCNF"}[type(problem)]
    raise InputError(f"only plain clauses can be certified, got {input_kind}")


def warm_up() -> None:
    goal, _ = load_input(
        io.BytesIO(b"1 -1 0\n"), "text", dict.fromkeys(["ignore_header", "certify", "proof"]), Limits()
    )
    goal.compute_fingerprint(bytes(16))
    goal.solve_trivially()


def warm_up_proof_checker() -> None:
    CertifiedCnfGoal(Cnf.of([[]]), False).solve_trivially()
