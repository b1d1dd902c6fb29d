"""Explains a formula: a minimal core and correction set if unsatisfiable, otherwise the backbone."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from portfolio.checks.diagnostics import describe_array
from portfolio.engine import ExplainEngine, Run
from portfolio.formats import InputError, Limits
from portfolio.formats.source import Source, read_source
from portfolio.kinds.base import AnytimeGoal, EncodedAnswer, LoadedInput, RejectedError
from portfolio.kinds.design_input import is_design, read_design
from portfolio.kinds.explain_design import DesignExplanationInput
from portfolio.kinds.sat_answers import encode_sat, extract_model
from portfolio.problems import Cnf, Model, Sat
from portfolio.problems.explanation import Backbone, Chosen, Core, Explaining
from portfolio.transforms.normalise import normalise_cnf

_MAX_REPORTED_CLAUSES = 20_000
_HARD_CLAUSE = -1


class ExplanationGoal(AnytimeGoal):
    task = "explain"
    parts = frozenset[str]()

    def __init__(self, source: Source) -> None:
        self._source = source
        formula, self._source_indices = _to_plain_clauses(source)
        self._normalised = normalise_cnf(formula, dense=True)
        self.problem = Explaining(self._normalised.formula, self._source_indices != _HARD_CLAUSE)

    def solve_trivially(self) -> EncodedAnswer | None:
        empty_backbone = Backbone(np.zeros(0, np.bool_), np.zeros(0, np.int32), complete=True)
        return None if len(self._source_indices) else self._encode_backbone(empty_backbone)

    def solve(self, engine: ExplainEngine, run: Run) -> EncodedAnswer | None:
        encoded = super().solve(engine, run)
        if encoded and not (encoded.fields.get("complete") or encoded.fields.get("minimal")):
            raise RejectedError(
                "expected a minimal Core or a complete Backbone as the final answer, "
                f"got minimal={encoded.fields.get('minimal')}, complete={encoded.fields.get('complete')}"
            )
        return encoded

    def encode_interim(self, answer: object) -> tuple[EncodedAnswer, float]:
        if isinstance(answer, Backbone):
            return self._encode_backbone(answer), len(answer.literals)
        if not isinstance(answer, Core):
            raise RejectedError(f"expected a Core or Backbone, got {type(answer).__name__}")
        stage = answer.minimal + (answer.repair is not None)
        return self._encode_core(answer), stage - answer.clauses.mean() / 2

    def _encode_backbone(self, answer: Backbone) -> EncodedAnswer:
        original, normalised = self._source.formula, self.problem.formula
        model = self._normalised.restore_model(extract_model(Sat(answer.model), normalised.variables))[
            : original.variables
        ]
        fields, frames = encode_sat(original, model)
        literals = self._normalised.restore_literals(np.unique(answer.literals))
        literals = literals[np.abs(literals) <= original.variables]
        literals = literals[np.abs(literals).argsort()].astype("<i4")
        if not literals.all() or (model[np.abs(literals) - 1] != (literals > 0)).any():
            false_literals = [
                int(literal)
                for literal in literals
                if not literal or model[abs(literal) - 1] != (literal > 0)
            ]
            raise RejectedError(
                f"a literal in Backbone.literals is false in Backbone.model: got {false_literals[:5]}"
            )
        fields |= {
            "checked": False,
            "complete": bool(answer.complete),
            "frames": ["model", "backbone", "labels"],
        }
        if answer.complete:
            fields |= {"claim": hashlib.sha256(literals.tobytes()).hexdigest()[:32]}
        labels = json.dumps(self._source.get_variable_names(literals.tolist())).encode()
        return EncodedAnswer(fields, [*frames, literals.tobytes(), labels])

    def _encode_core(self, answer: Core) -> EncodedAnswer:
        fields = {"status": "unsat", "checked": False, "guarantee": "exact", "minimal": bool(answer.minimal)}
        clause_sets = {"core": self._get_source_indices(answer.clauses)}
        if answer.repair is not None:
            clause_sets["correction"] = self._get_source_indices(self._find_violated_clauses(answer.repair))
            fields["fewest"] = bool(answer.fewest)
        if not len(np.intersect1d(clause_sets["core"], clause_sets.get("correction", clause_sets["core"]))):
            raise RejectedError(
                "the core is empty, or the repair assignment satisfies all its clauses: "
                f"the core has {len(clause_sets['core'])} clauses"
            )
        descriptions = self._source.describe_clauses(
            np.unique(np.concatenate([indices[:_MAX_REPORTED_CLAUSES] for indices in clause_sets.values()]))
        )
        labels = self._source.get_variable_names(
            [literal for clause in descriptions for literal in clause["literals"]]
        )
        frames = {
            name: (source_indices + 1).astype("<i4").tobytes() for name, source_indices in clause_sets.items()
        }
        frames |= {"source": json.dumps(descriptions).encode(), "labels": json.dumps(labels).encode()}
        return EncodedAnswer({**fields, "frames": [*frames]}, [*frames.values()])

    def _find_violated_clauses(self, repair: Model) -> Chosen:
        formula = self._normalised.formula
        return formula.violated(extract_model(Sat(repair), formula.variables))

    def _get_source_indices(self, clause_mask: Chosen) -> NDArray[np.intp]:
        if (
            clause_mask.dtype != np.bool_
            or clause_mask.shape != self._source_indices.shape
            or (clause_mask > self.problem.soft).any()
        ):
            is_mask = clause_mask.dtype == np.bool_ and clause_mask.shape == self._source_indices.shape
            cause = f" with hard clause {np.argmax(clause_mask > self.problem.soft)} set" if is_mask else ""
            raise RejectedError(
                f"expected a boolean mask of length {len(self._source_indices)} with only soft clauses set, "
                f"got {describe_array(clause_mask)}{cause}"
            )
        return np.sort(self._source_indices[clause_mask])


def _to_plain_clauses(source: Source) -> tuple[Cnf, NDArray[np.intp]]:
    """Return a CNF without XORs, tautologies or empty clauses, and each clause's source index.

    The index is `_HARD_CLAUSE` for an auxiliary clause.
    """
    original = source.formula
    xors = Cnf(original.variables, original.literals[:0], original.xor_literals).without_xors()
    formula = Cnf(xors.variables + 1, np.append(original.literals, xors.literals))
    source_indices = np.full(formula.clause_count + 1, _HARD_CLAUSE)
    source_indices[: original.clause_count] = np.flatnonzero(~source.is_xor)
    # Each XOR is encoded as definitions of its partial sums, followed by one unit or empty clause.
    source_indices[original.clause_count + np.flatnonzero(xors.clause_lengths() <= 1)] = np.flatnonzero(
        source.is_xor
    )
    empty_offsets = np.flatnonzero(formula.literals == 0)[formula.clause_lengths() == 0]
    false_unit = np.array([-formula.variables, 0], np.int32)
    formula = Cnf(
        formula.variables,
        np.append(np.insert(formula.literals, empty_offsets, formula.variables), false_unit),
    )
    keys = formula.owners().astype(np.int64) << 32
    is_complementary = np.isin(keys + formula.literals, keys - formula.literals) & (formula.literals != 0)
    keep_mask = np.bincount(keys >> 32, is_complementary) == 0
    keep_mask[-1] = len(empty_offsets) > 0
    return formula.only(keep_mask), source_indices[keep_mask]


def load_input(
    file: BinaryIO, input_format: str, params: Mapping[str, Any], limits: Limits
) -> tuple[LoadedInput, list[str]]:
    if input_format == "text" and is_design(file):
        return DesignExplanationInput(*read_design(file, limits, with_outputs=False), params), []
    if params["depth"] is not None or any(params[name] for name in ("reset", "shortest", "certify")):
        design_params = {name: params[name] for name in ("depth", "reset", "shortest", "certify")}
        raise InputError(
            "depth, reset, shortest and certify are only valid for designs, but the input is a formula: "
            f"got {design_params!r:.120}"
        )
    source, warnings = read_source(file, input_format, params, limits)
    return ExplanationGoal(source), warnings
