"""Unrolls a circuit into Tseitin clauses, for a SAT solver that no circuit engine uses."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from portfolio.checks.clauses import ClauseLoader
from portfolio.problems.circuit import UNINITIALISED, AigLiterals, Circuit, make_literals, map_literals
from portfolio.transforms.builder import Builder
from portfolio.transforms.cone import extract_cone, hash_structurally


def unroll_circuit(circuit: Circuit, frame_count: int, from_reset: bool) -> tuple[Circuit, AigLiterals]:
    """Return the combinational unrolling, and a row for each frame with the literal of each node."""
    builder = Builder(circuit.latches + frame_count * circuit.inputs)
    state, inputs = builder.inputs[: circuit.latches], builder.inputs[circuit.latches :]
    if from_reset:
        state = np.where(circuit.resets == UNINITIALISED, state, circuit.resets)
    frame_literals = []
    for frame_inputs in np.split(inputs, frame_count):
        frame_literals.append(builder.instantiate_circuit(circuit, frame_inputs, state))
        state = map_literals(frame_literals[-1], circuit.nexts)
    combinational, images = hash_structurally(builder.build_circuit())
    return combinational, map_literals(images, np.array(frame_literals))


@contextmanager
def open_incremental_solver(
    combinational: Circuit, roots: AigLiterals
) -> Iterator[tuple[Any, AigLiterals, ClauseLoader]]:
    """Yield an empty solver, each root's literal in the cone of `roots`, and a loader for that cone."""
    from pysat.solvers import Minisat22

    cone = extract_cone(combinational, make_literals(roots))
    with Minisat22() as solver:
        yield solver, cone.images, ClauseLoader(solver, cone.circuit, map_literals(cone.images, roots))


@contextmanager
def open_cone_solver(combinational: Circuit, roots: AigLiterals) -> Iterator[tuple[Any, AigLiterals]]:
    """Yield a solver loaded with the cone of `roots`, and the literal of each root and input in that cone."""
    with open_incremental_solver(combinational, roots) as (solver, images, loader):
        loader.load_cone(map_literals(images, roots))
        yield solver, images
