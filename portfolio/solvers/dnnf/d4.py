"""Runs d4 and parses its d-DNNF output."""

import decimal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from portfolio.formats.dimacs import create_dimacs_file
from portfolio.problems import Counting
from portfolio.solvers.counting.support import find_defined_variables
from portfolio.solvers.dnnf.graph import Dnnf

DECIMAL_CONTEXT = decimal.Context(prec=40)

_NODE_LETTERS = {"a": -1, "t": -1, "o": -2, "f": -2}


@contextmanager
def open_d4(problem: Counting, decomposer: str = "flow-cutter") -> Iterator[Any]:
    import py_d4

    settings = py_d4.dump_options_to_dict(py_d4.OptionDpllStyleMethod()) | {"precision": DECIMAL_CONTEXT.prec}
    settings["branching"]["partialOrder"]["treeDecompositionerMethod"] = decomposer
    show_line = "" if problem.projection is None else f"c p show {' '.join(map(str, problem.projection))} 0\n"
    # d4 accepts a projection only in a DIMACS file.
    with create_dimacs_file(problem.formula, after_header=show_line.encode()) as path:
        yield py_d4.Solver(path, py_d4.load_options_from_dict(settings))


def compile_with_d4(problem: Counting) -> Dnnf:
    """Deterministic: uses the "htd" decomposer, because the default decomposer depends on a timeout."""
    # d4 branches only on counted variables, and decomposes better with more of them.
    defined_variables = find_defined_variables(problem)
    extended_problem = replace(
        problem, projection=defined_variables if len(defined_variables) < problem.formula.variables else None
    )
    with open_d4(extended_problem, "htd") as solver:
        return read_nnf(solver.compile().getNNFString(), problem)


def read_nnf(text: str, problem: Counting) -> Dnnf:
    """Each line is a node (type letter, ID) or an edge (source, target, literals), terminated by 0."""
    tokens = np.fromstring(
        text.translate({ord(key): str(code) for key, code in _NODE_LETTERS.items()}), np.int64, sep=" "
    )
    line_ends = np.flatnonzero(tokens == 0)
    line_starts = np.append(0, line_ends[:-1] + 1)
    nodes, edges = line_starts[tokens[line_starts] < 0], line_starts[tokens[line_starts] > 0]
    conjunctions = np.zeros(tokens[nodes + 1].max() + 1, np.bool_)
    conjunctions[tokens[nodes + 1]] = tokens[nodes] == _NODE_LETTERS["a"]
    sources, targets = tokens[edges], tokens[edges + 1]
    last_edges = np.full(len(conjunctions), -1)
    np.maximum.at(last_edges, sources, np.arange(len(edges)))
    if (last_edges[targets] >= np.arange(len(edges))).any():
        edge_index = np.argmax(last_edges[targets] >= np.arange(len(edges)))
        raise ValueError(
            "expected d4's edges in topological order, got an edge to a node before that node's out-edges"
            f": edge {edge_index}, from node {sources[edge_index]} to node {targets[edge_index]}"
        )
    label_edges = np.repeat(np.arange(len(edges)), (line_ends - line_starts - 2)[tokens[line_starts] > 0])
    tokens[line_starts] = tokens[line_starts + 1] = 0
    dnnf = Dnnf(conjunctions, 1, sources, targets, label_edges, tokens[tokens != 0])
    return dnnf.rename_variables(problem.columns, np.arange(len(problem.counted)))
