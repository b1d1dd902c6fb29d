"""Builds circuits with vectorised gate operations."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from portfolio.problems.circuit import FALSE, TRUE, AigLiterals, Circuit, make_literals, map_literals


class Builder:
    def __init__(self, inputs: int, latches: int = 0) -> None:
        self.nodes = 1 + inputs + latches
        leaves = np.arange(2, 2 * self.nodes, 2, dtype=np.int32)
        self.inputs, self.latches = leaves[:inputs], leaves[inputs:]
        self._gates = [make_literals()]

    def add_and(self, left: Any, right: Any) -> AigLiterals:
        operands = make_literals(
            np.stack(np.broadcast_arrays(make_literals(left), make_literals(right)), axis=1)
        )
        self._gates.append(operands)
        self.nodes += len(operands) // 2
        return np.arange(2 * self.nodes - len(operands), 2 * self.nodes, 2, dtype=np.int32)

    def add_or(self, left: Any, right: Any) -> AigLiterals:
        return self.add_and(left ^ 1, right ^ 1) ^ 1

    def add_mux(self, condition: Any, then_literals: Any, else_literals: Any) -> AigLiterals:
        return self.add_or(self.add_and(condition, then_literals), self.add_and(condition ^ 1, else_literals))

    def add_xor(self, left: Any, right: Any) -> AigLiterals:
        return self.add_mux(left, right ^ 1, right)

    def reduce_and(self, literals: ArrayLike) -> int:
        layer = make_literals(literals)
        while pair_count := len(layer) // 2:
            layer = np.append(
                self.add_and(layer[0 : 2 * pair_count : 2], layer[1::2]), layer[2 * pair_count :]
            )
        return int(layer[0]) if len(layer) else TRUE

    def reduce_or(self, literals: ArrayLike) -> int:
        return self.reduce_and(make_literals(literals) ^ 1) ^ 1

    def instantiate_circuit(
        self, circuit: Circuit, inputs: AigLiterals, latches: ArrayLike = ()
    ) -> AigLiterals:
        """Instantiate `circuit` over `inputs` and `latches`. Returns the new literal of each node."""
        gates = np.arange(2 * self.nodes, 2 * self.nodes + len(circuit.gates), 2)
        node_map = make_literals(np.concatenate([[FALSE], inputs, make_literals(latches), gates]))
        self._gates.append(map_literals(node_map, circuit.gates))
        self.nodes += len(gates)
        return node_map

    def append_circuit(self, circuit: Circuit) -> AigLiterals:
        """Instantiate `circuit` over the builder's first inputs and latches."""
        return self.instantiate_circuit(
            circuit, self.inputs[: circuit.inputs], self.latches[: circuit.latches]
        )

    def build_circuit(self, nexts: ArrayLike = (), resets: ArrayLike = ()) -> Circuit:
        return Circuit(
            len(self.inputs), make_literals(nexts), make_literals(resets), np.concatenate(self._gates)
        )
