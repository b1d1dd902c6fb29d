"""Finds groups of a circuit's inputs whose values imply a target literal, regardless of the other inputs.

This is deletion-based minimal core extraction. Simulation replaces Marques-Silva and Lynce's model
rotation: it proves most groups necessary without a SAT call.
"""

from collections.abc import Iterator

import numpy as np

from portfolio.checks.frames import open_cone_solver
from portfolio.checks.trace import simulate_runs
from portfolio.kinds.base import RejectedError
from portfolio.problems.circuit import (
    AigLiterals,
    Bits,
    Circuit,
    as_literals,
    make_literals,
    map_literals,
)
from portfolio.transforms.cone import extract_cone

FIXED_GROUP = 0
"""ID of the group of inputs that are never freed."""

_LANE_MASKS = 1 << np.arange(64)


def minimize_input_groups(
    circuit: Circuit, target: int, values: Bits, groups: AigLiterals
) -> Iterator[AigLiterals]:
    """Yield shrinking sets of group IDs that imply `target`. The last one is minimal.

    `values` and `groups` have one entry per input. Lower group IDs are deleted first.
    """
    cone = extract_cone(circuit, make_literals([target]))
    circuit, root = cone.circuit, map_literals(cone.images, make_literals([target]))
    values, groups = values[cone.inputs], groups[cone.inputs]
    order = np.argsort(groups, kind="stable")
    is_required = np.arange(groups.max(initial=FIXED_GROUP) + 1) == FIXED_GROUP
    with open_cone_solver(circuit, root) as (solver, images):
        leaves = images[1 : circuit.first_gate]
        literals = as_literals(leaves ^ ~values)
        group_of = dict(zip(literals.tolist(), groups.tolist(), strict=True))

        def find_core_groups(group_ids: AigLiterals) -> AigLiterals | None:
            if solver.solve(literals[order[np.isin(groups[order], group_ids)]].tolist()):
                return None
            return make_literals(sorted({group_of[literal] for literal in solver.get_core() or ()}))

        def require_groups(group_ids: AigLiterals) -> None:
            is_required[group_ids] = True
            solver.append_formula(literals[np.isin(groups, group_ids), None].tolist())

        solver.add_clause(as_literals(map_literals(images, root ^ 1)).tolist())
        require_groups(make_literals([FIXED_GROUP]))
        if (candidates := find_core_groups(np.setdiff1d(groups, [FIXED_GROUP]))) is None:
            raise RejectedError("the trace's input values do not imply the target literal in its last frame")
        yield candidates
        require_groups(_find_critical_groups(circuit, root, values, groups, candidates))
        while len(candidates := candidates[~is_required[candidates]]):
            if (core_groups := find_core_groups(candidates[1:])) is not None:
                candidates = core_groups
                yield np.append(np.flatnonzero(is_required)[1:], candidates)
                continue
            model = np.array(solver.get_model()[: circuit.first_gate])[leaves >> 1] > 0
            rotated_values = np.where(groups == candidates[0], values, model)
            require_groups(
                np.append(
                    candidates[0],
                    _find_critical_groups(circuit, root, rotated_values, groups, candidates[1:]),
                )
            )


def _find_critical_groups(
    circuit: Circuit, root: AigLiterals, values: Bits, groups: AigLiterals, candidates: AigLiterals
) -> AigLiterals:
    """Return the groups in `candidates` that each make `root` false when inverted alone."""
    critical_groups = [make_literals()]
    for start in range(0, len(candidates), len(_LANE_MASKS)):
        batch, flip_masks = candidates[start : start + len(_LANE_MASKS)], np.zeros(groups.max() + 1, np.int64)
        flip_masks[batch] = _LANE_MASKS[: len(batch)]
        inputs = flip_masks[groups] ^ -values.astype(np.int64)
        critical_groups.append(
            batch[simulate_runs(circuit, inputs[:0], inputs[None], root)[0] & flip_masks[batch] == 0]
        )
    return np.concatenate(critical_groups)
