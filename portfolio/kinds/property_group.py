"""Several safety properties of one kind, which one engine call decides together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from portfolio.checks.trace import replay_trace
from portfolio.engine import CircuitEngine, Run
from portfolio.kinds.base import EncodedAnswer, RejectedError
from portfolio.kinds.design_model import DesignModel
from portfolio.kinds.property_goals import PropertyGoal
from portfolio.problems import Trace
from portfolio.problems.circuit import AigLiterals, make_literals, map_literals
from portfolio_protocol.answers import HINT

_MAX_GROUP_HINT_BYTES = 1 << 18
"""For all goals of a group together, since each caches its own copy."""


class PropertyGroup(PropertyGoal):
    """Each verdict is checked as that of one property: the disjunction of the members that it names."""

    def __init__(self, model: DesignModel, indices: Sequence[int], proved: Sequence[int]) -> None:
        super().__init__(model, indices[0], proved)
        self._indices = np.array(indices)
        literals = np.concatenate([model.get_property(index).literals for index in indices])
        self._property = self._property._replace(literals=literals)

    def solve_goals(
        self, engine: CircuitEngine, run: Run
    ) -> Iterator[tuple[list[int], EncodedAnswer | None]]:
        """Yield indices of the design's properties, with their answer."""
        joint_problem, is_open = self.problem, np.ones(len(self._indices), np.bool_)
        constraints = joint_problem.constraints
        for member_indices, verdict in engine.solve_jointly(joint_problem, self._prepare_run(run)):
            members = make_literals(member_indices)
            if not (len(members) and np.isin(members, np.flatnonzero(is_open)).all()):
                raise RejectedError(
                    f"expected a verdict on open members, got one on {members.tolist()!r:.80}"
                )
            self.problem = replace(
                joint_problem, members=joint_problem.targets[members], constraints=constraints
            )
            if isinstance(verdict, Trace):
                for member, failure in self._encode_failures(members, verdict):
                    is_open[member] = False
                    yield [int(self._indices[member])], failure
            elif answer := self._check_verdict(engine, verdict):
                is_open[members] = False
                if answer.fields["checked"]:
                    constraints = np.append(constraints, self.problem.members ^ 1)
                yield (
                    self._get_property_indices(member_indices),
                    _drop_useless_hint(answer, verdict, len(members)),
                )
            else:
                return

    def _get_property_indices(self, members: Sequence[int]) -> list[int]:
        return [int(self._indices[member]) for member in members]

    @cached_property
    def _helper_invariants(self) -> list[int]:
        """A group assumes every proved property, even one with registers outside the group's cone."""
        return [*self._proved_invariants.tolist()]

    def _encode_failures(self, members: AigLiterals, trace: Trace) -> Iterator[tuple[int, EncodedAnswer]]:
        if not (valid_trace := self._validate_trace(trace)):
            return
        model, cone = self._model, self._cone
        targets = map_literals(cone.images, map_literals(model.images, self._property.literals[members]))
        path = cone.lift_trace(valid_trace, model.circuit)
        for member in members[replay_trace(cone.circuit, valid_trace, targets)[-1]].tolist():
            yield member, self._encode_failure(int(self._indices[member]), path)

    def _encode_failure(self, index: int, path: Trace) -> EncodedAnswer:
        """`path` is a trace of the whole circuit."""
        goal = PropertyGoal(self._model, index, ())
        return goal._encode_with_memo(goal._cone.project_trace(path))


def _drop_useless_hint(answer: EncodedAnswer, verdict: object, member_count: int) -> EncodedAnswer:
    """A proof with no lemma rests on the other members, which a hint's check on one property lacks."""
    has_lemmas = len(getattr(verdict, "clauses", ()))
    is_small = sum(map(len, answer.frames)) * member_count <= _MAX_GROUP_HINT_BYTES
    if answer.fields.get("frames") != [HINT] or (has_lemmas and is_small):
        return answer
    return EncodedAnswer({**answer.fields, "frames": []}, [])
