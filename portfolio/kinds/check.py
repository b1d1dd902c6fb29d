"""Model checking: loads a design as AIGER, as a word-level system, or with its large memories abstracted."""

import io
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from portfolio.checks.trace import simulate_runs
from portfolio.formats import Limits
from portfolio.formats.aiger import read_aiger
from portfolio.kinds.base import LoadedInput
from portfolio.kinds.design_goals import DesignInput
from portfolio.kinds.design_input import limit_gates, read_system
from portfolio.kinds.memory_design import MemoryDesignInput, abstract_large_memories
from portfolio.kinds.word_design import WordDesignInput
from portfolio.problems import Trace
from portfolio.problems.circuit import make_literals
from portfolio.transforms.bit_blasting import blast_system


def load_input(
    file: BinaryIO, _format: str, params: Mapping[str, Any], limits: Limits
) -> tuple[LoadedInput, list[str]]:
    if (system := read_system(file, limits)) is None:
        return DesignInput(read_aiger(file, limits), None, params), []
    with limit_gates(limits) as max_nodes:
        if params["proof"]:
            # A witness circuit needs bit-level proofs, with every memory expanded.
            blasted = blast_system(system, max_nodes, with_outputs=False)
            return DesignInput(blasted.design, blasted, params), []
        if abstracted := abstract_large_memories(system):
            return MemoryDesignInput(abstracted, max_nodes, params), []
        return WordDesignInput(blast_system(system, max_nodes, with_outputs=False), params), []


def warm_up() -> None:
    params: dict[str, Any] = {
        "reset": [],
        "covers": [],
        "initial": 0,
        "depth": None,
        "clock": None,
        "shortest": False,
    }
    design_input = DesignInput(
        read_aiger(io.BytesIO(b"aag 2 1 0 1 1\n2\n4\n4 2 2\n"), Limits()), None, params
    )
    design_input.get_goal(0)._encode_reachable(Trace(np.zeros(0, np.bool_), np.ones((1, 1), np.bool_)))
    # Compile the int64 (bit-parallel) specialisation, which explanations use.
    simulate_runs(design_input.circuit, np.zeros(0, np.int64), np.zeros((1, 1), np.int64), make_literals())
