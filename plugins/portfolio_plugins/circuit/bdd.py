"""Symbolic reachability with binary decision diagrams (Coudert and Madre; Burch, Clarke and others).

It suits designs with few latches and a large diameter. It needs no Numba kernel, so it also works with a cold
kernel cache.
"""

from collections.abc import Iterator
from importlib.metadata import version
from itertools import islice
from typing import Any

import numpy as np

from portfolio.engine import CircuitEngine, Run, hookimpl
from portfolio.problems import Proof, Safe, Safety, Trace
from portfolio.problems.circuit import UNINITIALISED, Verdict, make_literals
from portfolio.transforms.cone import sort_topologically

_MAX_BDD_NODES, _CLUSTER_NODES = 1 << 24, 2000
_SMALL_DESIGN_LATCHES, _MAX_LATCHES, _MAX_LEMMAS = 64, 200, 5000


class Reachability(CircuitEngine):
    name, sprint = "reachability", 0.5

    @property
    def version(self) -> str:  # type: ignore[override]
        return f"1 on OxiDD {version('oxidd')}"

    def solve(self, problem: Safety, run: Run) -> Verdict | None:
        from oxidd.util import DDMemoryError

        if problem.circuit.latches > _MAX_LATCHES:
            return None
        try:
            return _TransitionSystem(problem).check_reachability()
        except DDMemoryError:
            return None

    def share(self, problem: Safety) -> float:
        latch_count = problem.circuit.latches
        return 0 if latch_count > _MAX_LATCHES else 0.1 if latch_count > _SMALL_DESIGN_LATCHES else 1


class _TransitionSystem:
    def __init__(self, problem: Safety) -> None:
        from oxidd.bcdd import BCDDFunction, BCDDManager

        self._problem, circuit = problem, problem.circuit
        self._manager = manager = BCDDManager(_MAX_BDD_NODES, 1 << 18, 1)
        # Leaves are in depth-first order, each with its next-state variable directly below it.
        order = sort_topologically(
            circuit, np.append(problem.roots, circuit.own_wires()[: circuit.first_gate])
        )
        self._leaves = order[order < circuit.first_gate]
        self._variables = 2 * np.argsort(self._leaves)
        manager.add_vars(2 * len(self._leaves))
        nodes = [manager.false(), *map(manager.var, self._variables.tolist())]

        def get_literal_bdd(literal: int) -> Any:
            return ~nodes[literal >> 1] if literal & 1 else nodes[literal >> 1]

        for left, right in circuit.gates.reshape(-1, 2).tolist():
            nodes.append(get_literal_bdd(left) & get_literal_bdd(right))
        self._latches = nodes[circuit.first_latch : circuit.first_gate]
        self._next_functions = [*map(get_literal_bdd, circuit.nexts.tolist())]
        self._constraint = self._conjoin_all(map(get_literal_bdd, problem.constraints.tolist()))
        self._bad = get_literal_bdd(problem.bad) & self._constraint
        next_variables = (self._variables[circuit.inputs :] + 1).tolist()
        self._renaming = BCDDFunction.make_substitution(zip(next_variables, self._latches, strict=True))
        self._schedule = self._partition_relation(
            [
                manager.var(variable).equiv(next_function)
                for variable, next_function in zip(next_variables, self._next_functions, strict=True)
            ]
        )

    def check_reachability(self) -> Verdict:
        resets = zip(self._latches, self._problem.circuit.resets.tolist(), strict=True)
        reached_states = self._conjoin_all(
            latch if reset else ~latch for latch, reset in resets if reset != UNINITIALISED
        )
        frontiers = [reached_states]
        while frontiers[-1].satisfiable():
            if (frontiers[-1] & self._bad).satisfiable():
                return self._extract_trace(frontiers)
            if self._problem.depth is not None and len(frontiers) > self._problem.depth:
                return Safe()
            frontiers.append(self._compute_image(frontiers[-1]) & ~reached_states)
            reached_states |= frontiers[-1]
        lemmas = [*islice(self._enumerate_clauses(reached_states), _MAX_LEMMAS + 1)]
        if len(lemmas) > _MAX_LEMMAS:
            return Safe()
        return Proof(1, make_literals([literal for lemma in lemmas for literal in (*lemma, 0)]))

    def _conjoin_all(self, functions: Any) -> Any:
        conjunction = self._manager.true()
        for function in functions:
            conjunction &= function
        return conjunction

    def _partition_relation(self, relations: list[Any]) -> list[tuple[Any, Any]]:
        """Cluster the transition relation. Pair each cluster with the variables absent from later ones."""
        clusters = [self._constraint]
        for relation in relations:
            if clusters[-1].node_count() * relation.node_count() > _CLUSTER_NODES**2 // 4:
                clusters.append(self._manager.true())
            clusters[-1] &= relation
            if clusters[-1].node_count() > _CLUSTER_NODES:
                clusters.append(self._manager.true())
        last_cluster = dict.fromkeys(self._variables.tolist(), 0)
        for index, cluster in enumerate(clusters):
            last_cluster |= {
                variable: index for variable in _compute_support(cluster) if variable in last_cluster
            }
        quantified = [
            [self._manager.var(variable) for variable in last_cluster if last_cluster[variable] == index]
            for index in range(len(clusters))
        ]
        return [*zip(clusters, map(self._conjoin_all, quantified), strict=True)]

    def _compute_image(self, states: Any) -> Any:
        from oxidd.util import BooleanOperator

        for cluster, quantified in self._schedule:
            states = states.apply_exists(BooleanOperator.AND, cluster, quantified)
        return states.substitute(self._renaming)

    def _extract_trace(self, frontiers: list[Any]) -> Trace:
        input_count, rows, targets = self._problem.circuit.inputs, [], [self._bad]
        for frontier in reversed(frontiers):
            cube = self._conjoin_all([frontier, *targets]).pick_cube()
            rows.append(np.array([*map(bool, cube)], np.bool_)[self._variables])
            state = zip(self._next_functions, rows[-1][input_count:], strict=True)
            targets = [
                self._constraint,
                *(next_function if bit else ~next_function for next_function, bit in state),
            ]
        return Trace(rows[-1][input_count:], np.array(rows[::-1])[:, :input_count], shortest=True)

    def _enumerate_clauses(self, function: Any) -> Iterator[list[int]]:
        """Yield one clause for each path from `function` to the false terminal."""
        pending: list[tuple[Any, list[int]]] = [(function, [])]
        while pending:
            function, clause = pending.pop()
            if not function.satisfiable():
                yield clause
            elif not function.valid():
                variable = int(self._leaves[function.node_var() // 2]) + 1
                then_cofactor, else_cofactor = function.cofactors()
                pending += [(then_cofactor, [*clause, -variable]), (else_cofactor, [*clause, variable])]


def _compute_support(function: Any) -> set[int]:
    visited, pending = set(), [function]
    while pending:
        if (function := pending.pop()) not in visited and function.cofactors():
            visited.add(function)
            pending += function.cofactors()
    return {node.node_var() for node in visited}


@hookimpl
def portfolio_engines() -> list[CircuitEngine]:
    return [Reachability()]
