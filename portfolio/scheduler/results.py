"""A goal's or a job's result, and the reduction of subtask answers to one."""

import itertools
from collections import deque
from typing import Any, NamedTuple

from portfolio_protocol.reports import Split


class Result(NamedTuple):
    fields: dict[str, Any]
    frames: list[bytes]

    @classmethod
    def from_status(cls, status: str, message: str | None, **fields: object) -> "Result":
        """A result that is not an answer."""
        return cls({"status": status, "engine": None, "checked": False, "message": message, **fields}, [])

    @property
    def is_answer(self) -> bool:
        return self.fields["engine"] is not None and not self.fields.get("cut_off")


class SubtaskGroup:
    """Answers are combined by index, never by arrival order, and a duplicate counts once."""

    def __init__(self, split: Split, base: Result, worker_id: bytes) -> None:
        self.split, self.base = split, base
        self.worker_ids = {worker_id}
        """The workers that have the artifact."""
        self.unassigned = deque(range(split.subtask_count))
        self.answers: dict[int, Result] = {}

    @property
    def remaining_count(self) -> int:
        return self.split.subtask_count - len(self.answers)

    @property
    def is_exclusive(self) -> bool:
        """Whether its subtasks run only after its engine is chosen, and then use all cores."""
        return self.split.reducer == "concatenate"

    def add_answer(self, index: int, answer: Result) -> Result | None:
        """Return the goal's answer if this subtask determines it."""
        if not self.is_exclusive and answer.fields["status"] != self.base.fields["status"]:
            return answer
        self.answers[index] = answer
        if self.remaining_count:
            return None
        if self.split.reducer != "median":
            return self.concatenate_prefix()
        sorted_indices = sorted(
            self.answers, key=lambda index: (self.answers[index].fields.get("rank", 0), index)
        )
        return self.answers[sorted_indices[(len(sorted_indices) - 1) // 2]]

    def concatenate_prefix(self) -> Result:
        """Combine the answers that precede the first missing index."""
        indices = itertools.takewhile(self.answers.__contains__, itertools.count())
        results = [self.base, *(self.answers[index] for index in indices)]
        is_checked = all(result.fields["checked"] for result in results)
        frames = [frame for result in results for frame in result.frames]
        return Result({**self.base.fields, "checked": is_checked}, frames)
