"""The explain engines, which differ in their SAT oracle.

The oracle has `first_seconds` to find a model. Otherwise CaDiCaL solves the formula, and its proof provides
the initial core.
"""

import time
from collections.abc import Mapping
from functools import partial
from typing import Any, cast

import numpy as np

from portfolio.engine import Capabilities, ExplainEngine, Run, hookimpl
from portfolio.engine.options import resolve_options
from portfolio.problems import Cnf
from portfolio.problems.explanation import Backbone, Chosen, Core, Explaining
from portfolio.solvers.native import INCREMENTAL_OPTIONS, NativeCadical
from portfolio.solvers.oracle import Oracle, OracleFactory, PySatOracle, list_variables, solve_until_deadline
from portfolio.transforms.normalise import normalise_cnf
from portfolio_plugins.explain.backbones import search_backbone
from portfolio_plugins.explain.cores import shrink_core
from portfolio_plugins.explain.folding import FoldedFormula, fold_formula
from portfolio_plugins.explain.trimming import find_used_clauses

_MAX_TRIM_RATIO = 0.95
_MIN_REPAIR_SECONDS = 0.25


class Explainer(ExplainEngine):
    version = "1"

    def __init__(
        self, name: str, open_oracle: OracleFactory, share: float, compiled: bool, **options: float
    ) -> None:
        self.name, self._open_oracle, self._share, self.options = name, open_oracle, share, options
        self.capabilities = Capabilities(compiled=compiled)

    def solve(self, problem: Explaining, run: Run) -> Core | Backbone:
        options, start_time = resolve_options(self, run), time.process_time()
        if folded := fold_formula(problem.formula):
            (oracle := self._open_oracle()).add(folded.formula)
            if solve_until_deadline(
                oracle, folded.formula.literals[:0], start_time + options["first_seconds"]
            ):
                return self._compute_backbone(folded, oracle, options["growth"], run)
        proof_options = {
            "seed": run.seed,
            "randec": int(run.seed != 0),
            "phase": options["phase"],
            "lucky": 0,
        }
        proof_result = find_used_clauses(problem.formula, proof_options)
        if isinstance(proof_result, NativeCadical):
            return self._compute_backbone(
                FoldedFormula.create_identity(problem.formula), proof_result, options["growth"], run
            )
        # Lazy import: only repairs need PySAT's cardinality encodings, which are slow to load.
        from portfolio_plugins.explain.repairs import search_repairs

        core = Core(self._minimise_core(problem, proof_result, proof_options, run), minimal=True)
        run.report(core, urgent=True)
        repair_seconds = max(_MIN_REPAIR_SECONDS, (time.process_time() - start_time) / 2)
        for repair, is_optimal in search_repairs(problem, core.clauses, self._open_oracle, repair_seconds):
            run.report(core := core._replace(repair=repair, fewest=is_optimal))
        return core

    def share(self, problem: Explaining) -> float:
        return self._share

    def warm_up(self) -> None:
        for clauses in ([[1], [-1, 2], [-2]], [[1], [2, 3, 4]]):
            self.solve(Explaining(Cnf.of(clauses), np.ones(len(clauses), np.bool_)), Run())

    def _compute_backbone(
        self, folded: FoldedFormula, oracle: Oracle, growth_factor: int, run: Run
    ) -> Backbone:
        model = oracle.get_values(list_variables(folded.formula))
        run.report(backbone := folded.lift_backbone(Backbone(model, np.zeros(0, np.int32))))
        for literals in search_backbone(folded.formula, model, oracle, growth_factor):
            run.report(backbone := folded.lift_backbone(Backbone(model, literals)))
        return backbone._replace(complete=True)

    def _minimise_core(
        self, problem: Explaining, used_clauses: Chosen, options: Mapping[str, Any], run: Run
    ) -> Chosen:
        clause_mask, old_clause_count = used_clauses | ~problem.soft, len(used_clauses)
        run.report(Core(clause_mask & problem.soft))
        while clause_mask.sum() < _MAX_TRIM_RATIO * old_clause_count:
            old_clause_count = int(clause_mask.sum())
            clause_mask[clause_mask] = (
                cast(
                    Chosen,
                    find_used_clauses(normalise_cnf(problem.formula.only(clause_mask)).formula, options),
                )
                | ~problem.soft[clause_mask]
            )
            run.report(Core(clause_mask & problem.soft))
        core = clause_mask & problem.soft
        for smaller_core in shrink_core(
            problem.formula.only(clause_mask), problem.soft[clause_mask], self._open_oracle
        ):
            core[clause_mask] = smaller_core
            run.report(Core(core))
        return core


@hookimpl
def portfolio_engines() -> list[ExplainEngine]:
    cadical = partial(NativeCadical, {**INCREMENTAL_OPTIONS, "ilb": 1})
    return [
        Explainer("explain-cadical", cadical, 2, compiled=True, phase=1, growth=4, first_seconds=4),
        Explainer(
            "explain-glucose",
            partial(PySatOracle, "glucose42"),
            1,
            compiled=False,
            phase=0,
            growth=4,
            first_seconds=0.5,
        ),
    ]
