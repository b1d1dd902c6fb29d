"""Non-recursive counterexample-guided expansion, after Ijtihad (Bloem and others).

Each player has one SAT solver, which holds an instantiation of the circuit for every opponent assignment so
far. Two instantiations share a block of the player's variables if the opponent's assignments agree up to that
block. A model gives a counter-assignment for each instantiation, and the new ones are passed to the opponent.
The player whose solver is UNSAT loses.
"""

import numpy as np

from portfolio.problems import Winner
from portfolio.problems.circuit import map_literals
from portfolio_plugins.qbf.game import Game
from portfolio_plugins.qbf.graph import MAX_NODES, IntArray, collect_cone, rebuild_gates
from portfolio_plugins.qbf.oracle import Oracle

_MAX_ASSIGNMENTS_PER_ITERATION = 4


class _Player:
    def __init__(self, game: Game, parity: int) -> None:
        self._game, self._parity = game, parity
        self._gates = collect_cone(game.graph, np.array([game.goal], np.int32), 0)
        self._images = np.zeros(MAX_NODES, np.int32)
        self._blocks: dict[tuple[int, bytes], tuple[int, IntArray]] = {}
        """Maps (previous block's ID, opponent's move since) to this block's ID and input literals."""
        self._input_copies: list[IntArray] = []
        self._instantiated: set[bytes] = set()
        self.variable_count = sum(map(len, game.blocks[parity::2]))
        self.oracle = Oracle(game.graph)

    def has_instantiation(self, assignment: IntArray) -> bool:
        return assignment.tobytes() in self._instantiated

    def add_instantiation(self, assignment: IntArray) -> None:
        """Instantiate the circuit with `assignment`, the values of all the opponent's blocks."""
        game, input_copies, block_id, move = self._game, [assignment[:0]], 0, assignment[:0]
        self._instantiated.add(assignment.tobytes())
        for level, block in enumerate(game.blocks):
            if level % 2 != self._parity:
                move, assignment = assignment[: len(block)], assignment[len(block) :]
                self._images[block] = move
                continue
            if (key := (block_id, move.tobytes())) not in self._blocks:
                self._blocks[key] = len(self._blocks) + 1, game.graph.add_inputs(game.graph.levels[block])
            block_id, self._images[block] = self._blocks[key]
            input_copies.append(self._images[block] >> 1)
        rebuild_gates(game.graph, self._gates, self._images, 0)
        self.oracle.assert_literal(int(map_literals(self._images, game.goal)) ^ self._parity)
        self._input_copies.append(np.concatenate(input_copies))

    def get_new_assignments(self, opponent: "_Player") -> list[IntArray]:
        """Return counter-assignments that `opponent` has not instantiated, latest instantiation first."""
        assignments: dict[bytes, IntArray] = {}
        for input_copy in reversed(self._input_copies):
            if not opponent.has_instantiation(assignment := self.oracle.get_input_values(input_copy)):
                assignments[assignment.tobytes()] = assignment
                if len(assignments) == _MAX_ASSIGNMENTS_PER_ITERATION:
                    break
        return list(assignments.values())


def solve_game(game: Game) -> Winner:
    player, opponent = _Player(game, game.first), _Player(game, 1 - game.first)
    first_player, first_move = player, np.zeros(len(game.blocks[game.first]), np.int32)
    assignments = [np.zeros(opponent.variable_count, np.int32)]
    while True:
        for assignment in assignments:
            player.add_instantiation(assignment)
        if not player.oracle.solve():
            # Instantiations for different first moves are independent, so the latest instantiation is UNSAT.
            return game.make_winner((player is first_player) == bool(game.first), first_move)
        assignments = player.get_new_assignments(opponent)
        if player is first_player and assignments:
            first_move = assignments[0][: len(first_move)]
        player, opponent = opponent, player
