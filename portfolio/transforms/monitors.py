"""Monitor logic, appended after a design's inputs and latches, that reduces each problem to safety."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from portfolio.problems.circuit import FALSE, TRUE, AigLiterals, Design, Safety, make_literals, map_literals
from portfolio.transforms.builder import Builder


def add_reset_sequence(design: Design, resets: AigLiterals, frames: int, initial: Sequence[int]) -> Design:
    """Assume `resets` for the first `frames` frames, in which only the bads indexed by `initial` apply."""
    circuit = design.circuit
    builder = Builder(circuit.inputs, circuit.latches + frames)
    node_map, delay_latches = builder.append_circuit(circuit), builder.latches[circuit.latches :]
    reset_constraints = builder.add_or(delay_latches[-1], map_literals(node_map, resets))
    bads = builder.add_and(
        np.where(np.isin(np.arange(len(design.bads)), initial), TRUE, delay_latches[-1]),
        map_literals(node_map, design.bads),
    )
    nexts = np.concatenate([map_literals(node_map, circuit.nexts), [TRUE], delay_latches[:-1]])
    latch_names = dict.fromkeys(range(circuit.latches, circuit.latches + frames), "$reset")
    constraint_names = {
        index: f"--reset {'!' * (literal & 1)}{design.get_name('i', (literal >> 1) - 1)}"
        for index, literal in enumerate(resets.tolist(), len(design.constraints))
    }
    return replace(
        design,
        circuit=builder.build_circuit(nexts, np.append(circuit.resets, [FALSE] * frames)),
        outputs=map_literals(node_map, design.outputs),
        bads=bads,
        constraints=np.append(map_literals(node_map, design.constraints), reset_constraints),
        justice=[map_literals(node_map, literals) for literals in design.justice],
        fairness=map_literals(node_map, design.fairness),
        symbols={
            **design.symbols,
            "l": {**design.symbols["l"], **latch_names},
            "c": {**design.symbols["c"], **constraint_names},
        },
    )


def convert_liveness_to_safety(problem: Safety, recurring: Sequence[int] | AigLiterals) -> Safety:
    """Liveness to safety (Biere, Artho and Schuppan): `bad` closes a loop that visits all of `recurring`.

    The last input selects the loop's first frame, and a shadow copy of each latch saves that state.
    """
    circuit, latch_count = problem.circuit, problem.circuit.latches
    builder = Builder(circuit.inputs + 1, 2 * latch_count + len(recurring) + 1)
    node_map = builder.append_circuit(circuit)
    state, shadow_state, visited_flags, loop_started = np.split(
        builder.latches, [latch_count, 2 * latch_count, -1]
    )
    in_loop = builder.add_or(loop_started, builder.inputs[-1])
    loop_start = builder.add_mux(loop_started, shadow_state, builder.add_and(in_loop, state))
    next_visited = builder.add_and(
        in_loop, builder.add_or(visited_flags, map_literals(node_map, make_literals(recurring)))
    )
    nexts = map_literals(node_map, circuit.nexts)
    bad = builder.reduce_and(np.concatenate([in_loop, next_visited, builder.add_xor(nexts, loop_start) ^ 1]))
    resets = np.append(circuit.resets, [FALSE] * (len(builder.latches) - latch_count))
    monitor_circuit = builder.build_circuit(
        np.concatenate([nexts, loop_start, next_visited, in_loop]), resets
    )
    return Safety(
        monitor_circuit, bad, map_literals(node_map, problem.constraints), problem.depth, problem.shortest
    )
