"""Abstraction, after Rabe and Tentrup's CAQE and Janota's CQESTO: one SAT solver per quantifier block.

A block's solver depends on the outer blocks only through the values of the gates that they determine. On
UNSAT, its core lists the gates of which one must change. Substituting the opponent's last move into them
gives a refinement for an earlier block of the losing player. On CNF this is clausal abstraction.
"""

import numpy as np

from portfolio.problems import Winner
from portfolio.problems.circuit import map_literals
from portfolio_plugins.qbf.game import Game
from portfolio_plugins.qbf.graph import (
    MAX_NODES,
    Graph,
    IntArray,
    build_layered_or,
    collect_cone,
    evaluate_nodes,
    rebuild_gates,
)
from portfolio_plugins.qbf.oracle import Numbering, Oracle


def solve_game(game: Game) -> Winner:
    graph, numbering = game.graph, Numbering.create_empty()
    # An empty sentinel block follows the last block. Its solver is UNSAT if the previous goal is satisfied.
    blocks = [*game.blocks, game.blocks[0][:0]]
    oracles = [Oracle(graph, level, numbering) for level in range(len(blocks))]
    values, value_stamps, images = np.zeros((3, MAX_NODES), np.int32)
    epochs = np.ones(len(blocks), np.int32)
    for player in (0, 1):
        for level, constraint in _split_goal(graph, game.goal ^ player, player):
            oracles[level].assert_literal(constraint)
    level = 0
    while True:
        oracle = oracles[level]
        evaluate_nodes(graph, oracle.interface >> 1, values, value_stamps, epochs)
        if oracle.solve(values):
            values[blocks[level]] = oracle.get_input_values(blocks[level])
            epochs[level] += 1
            level += 1
        elif level < 2:
            return game.make_winner(level == 1, values[blocks[game.first]])
        else:
            core, opponent_block = oracle.get_core(), blocks[level - 1]
            images[opponent_block] = values[opponent_block]
            rebuild_gates(graph, collect_cone(graph, core, level - 1), images, level - 1)
            is_outer = graph.levels[core >> 1] < level - 1
            refinement = build_layered_or(graph, np.where(is_outer, core, map_literals(images, core)))
            level = _get_decision_level(graph, refinement, level % 2)
            oracles[level].assert_literal(refinement)


def _get_decision_level(graph: Graph, literal: int, player: int) -> int:
    """Return the first level of `player` at which `literal` is fully assigned."""
    level = int(graph.levels[literal >> 1])
    return level + (level % 2 != player)


def _split_goal(graph: Graph, goal: int, player: int) -> list[tuple[int, int]]:
    """Return (level, literal) pairs for `goal` and those of its conjuncts that outer blocks determine."""
    constraints = []
    while goal > 1:
        constraints.append((_get_decision_level(graph, goal, player), goal))
        operands: IntArray = graph.operands[graph.starts[goal >> 1] : graph.starts[(goal >> 1) + 1]]
        outer_operands = operands[graph.levels[operands >> 1] < graph.levels[goal >> 1]]
        goal = build_layered_or(graph, outer_operands) ^ 1 if goal & 1 else 1
    return constraints if goal else [(player, 0)]
