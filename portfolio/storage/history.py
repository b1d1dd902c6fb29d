"""The timings of earlier executions, and a nearest-neighbour search over their features.

The file has one JSON line per execution. It only guides scheduling, so an unreadable line is skipped.
"""

import itertools
import math
from collections import deque
from contextlib import suppress
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from portfolio.scheduler.forecast import EngineRecord, Forecast, RaceRecord
from portfolio.scheduler.model import Execution
from portfolio.storage.database import RunInBackground
from portfolio_protocol.messages import Submit
from portfolio_protocol.reports import Planned

MAX_RECORDS = 4000

_MAX_DISTANCE = 1.0
_NEWEST_COUNT, _NEAREST_COUNT = 45, 30
"""Older records are ignored, since their shares were based on less history."""

_MIN_SIMILAR_COUNT = 3


class History:
    def __init__(self, path: Path, run_in_background: RunInBackground) -> None:
        self._path, self._run_in_background = path, run_in_background
        self._records = deque[RaceRecord](maxlen=MAX_RECORDS)
        lines = []
        with suppress(OSError):
            lines = path.read_bytes().split(b"\n")
        for line in lines:
            with suppress(ValidationError):
                self._records.append(RaceRecord.model_validate_json(line))
        self._line_count = len(lines)

    def make_forecast(self, request: Submit, plan: Planned) -> Forecast | None:
        if not (plan.features and plan.entries):
            return None
        workload_class = request.workload_class

        def measure_distance(record: RaceRecord) -> float:
            is_comparable = record.question == workload_class and len(record.features) == len(plan.features)
            return math.dist(record.features, plan.features) if is_comparable else math.inf

        nearby_records = (
            record for record in reversed(self._records) if measure_distance(record) <= _MAX_DISTANCE
        )
        similar_records = sorted(itertools.islice(nearby_records, _NEWEST_COUNT), key=measure_distance)[
            :_NEAREST_COUNT
        ]
        return Forecast(similar_records, plan.entries) if len(similar_records) >= _MIN_SIMILAR_COUNT else None

    def record_execution(self, execution: Execution) -> None:
        if not (execution.plan and execution.plan.features and execution.age) or execution.lost_primary_count:
            return
        if any(goal.disagreed for goal in execution.goals):
            return
        engine_records: dict[str, EngineRecord] = {}
        for attempt in execution.attempts:
            win_count, seconds, _ = engine_records.get(attempt.entry.name, (0, 0.0, False))
            engine_records[attempt.entry.name] = EngineRecord(
                win_count + attempt.has_answered,
                round(seconds + attempt.seconds, 4),
                attempt.outcome not in ("answered", None),
            )
        record = RaceRecord(
            question=execution.request.workload_class,
            features=execution.plan.features,
            seconds=execution.age,
            finished=all(goal.result and goal.result.is_answer for goal in execution.goals),
            efforts=engine_records,
        )
        self._records.append(record)
        self._line_count += 1
        if self._line_count > 2 * MAX_RECORDS:
            self._line_count = len(self._records)
            self._run_in_background(partial(self._write_records, "w", list(self._records)))
        else:
            self._run_in_background(partial(self._write_records, "a", [record]))

    def _write_records(self, mode: str, records: list[RaceRecord]) -> None:
        with suppress(OSError), self._path.open(mode) as file:
            # Each record starts with a newline, in case the previous write was truncated.
            file.writelines(f"\n{record.model_dump_json()}" for record in records)
