"""CEGAR for two blocks: one solver proposes a candidate move, and another finds a countermove.

Each countermove is substituted into the circuit to refine the candidate solver. A constant countermove
refutes few candidates when the winning one is a function of the move, as in synthesis and equivalence
checking. So, after Janota's QFUN, a learned strategy is periodically substituted too: each of its variables
copies a signal that it has equalled in all recent iterations.
"""

import numpy as np
from numpy.typing import NDArray

from portfolio.problems import Winner
from portfolio.problems.circuit import map_literals
from portfolio_plugins.qbf.game import Game
from portfolio_plugins.qbf.graph import (
    FALSE,
    MAX_NODES,
    TRUE,
    IntArray,
    collect_cone,
    evaluate_nodes,
    rebuild_gates,
)
from portfolio_plugins.qbf.oracle import Oracle

_LEARNING_INTERVAL, _HISTORY_LENGTH = 8, 24


def solve_game(game: Game) -> Winner | None:
    if len(game.blocks) != game.first + 2:
        return None
    graph, level, goal = game.graph, game.first + 1, game.goal ^ game.first
    outer_block, inner_block = game.blocks[-2:]
    candidate_oracle, countermove_oracle = Oracle(graph), Oracle(graph, level)
    countermove_oracle.assert_literal(goal ^ 1)
    gates = collect_cone(graph, np.array([goal], np.int32), level)
    signals = np.union1d(outer_block, countermove_oracle.interface >> 1)
    values, value_stamps, images = np.zeros((3, MAX_NODES), np.int32)
    epochs = np.zeros(level, np.int32)
    signal_histories, countermove_histories = (
        np.zeros(len(signals), np.int64),
        np.zeros(len(inner_block), np.int64),
    )
    strategy = np.zeros(len(inner_block), np.int32)

    def refine_abstraction(countermove: IntArray) -> None:
        images[inner_block] = countermove
        rebuild_gates(graph, gates, images, level)
        candidate_oracle.assert_literal(int(map_literals(images, goal)))

    while candidate_oracle.solve():
        values[outer_block] = candidate_oracle.get_input_values(outer_block)
        epochs += 1
        evaluate_nodes(graph, signals, values, value_stamps, epochs)
        if not countermove_oracle.solve(values):
            return game.make_winner(not game.first, values[outer_block])
        refine_abstraction(countermove := countermove_oracle.get_input_values(inner_block))
        history_mask = (1 << min(int(epochs[0]), _HISTORY_LENGTH)) - 1
        signal_histories, countermove_histories = (
            (2 * signal_histories + values[signals]) & history_mask,
            (2 * countermove_histories + countermove) & history_mask,
        )
        if epochs[0] % _LEARNING_INTERVAL == 0:
            refine_abstraction(
                strategy := _learn_strategy(
                    strategy, signals, signal_histories, countermove_histories, history_mask
                )
            )
    return game.make_winner(bool(game.first), values[outer_block])


def _learn_strategy(
    old_strategy: IntArray,
    signals: IntArray,
    signal_histories: NDArray[np.int64],
    countermove_histories: NDArray[np.int64],
    history_mask: int,
) -> IntArray:
    """A history has one bit per iteration. An `old_strategy` literal is reused if its history matches."""
    histories = {FALSE: 0, TRUE: history_mask}
    for signal, history in zip(signals.tolist(), signal_histories.tolist(), strict=True):
        histories[2 * signal], histories[2 * signal + 1] = history, history ^ history_mask
    literal_by_history = {history: literal for literal, history in reversed(histories.items())}
    literal_histories = zip(old_strategy.tolist(), countermove_histories.tolist(), strict=True)
    return np.array(
        [
            old_literal
            if histories[old_literal] == target_history
            else literal_by_history.get(target_history, target_history & 1)
            for old_literal, target_history in literal_histories
        ],
        np.int32,
    )
