"""The cache entries of a goal: its verdict or memo, its hint, and the depth that was reached."""

import hashlib
from collections.abc import Callable, Iterator
from functools import partial

from portfolio.scheduler.events import CachedGoal
from portfolio.scheduler.model import Execution, GoalState
from portfolio.scheduler.results import Result
from portfolio.storage.cache import Cache, Entry, EntryFilter
from portfolio.storage.job import CACHE_EPOCH
from portfolio.storage.trust import Trust, satisfies_request
from portfolio_protocol.answers import HINT, MEMO, are_contradictory
from portfolio_protocol.messages import Submit
from portfolio_protocol.reports import GoalSpec


def get_fingerprint(goal: GoalSpec, request: Submit) -> str | None:
    seed = request.answer_seed
    return goal.fingerprint and f"{CACHE_EPOCH}-{goal.fingerprint}" + ("" if seed is None else f"-{seed}")


def look_up_goal(cache: Cache, goal: GoalSpec, request: Submit, owner: str, now: float) -> CachedGoal:
    if not (fingerprint := get_fingerprint(goal, request)):
        return CachedGoal()
    trusted_entries = []

    def is_usable(entry: Entry) -> bool:
        return satisfies_request(entry.engine, entry.trust, request)

    def is_usable_verdict(entry: Entry) -> bool:
        if entry.trust != Trust.NAMED:
            trusted_entries.append(entry)
        return is_usable(entry)

    find_verdicts: Callable[[EntryFilter, float], Iterator[Result]] = (
        partial(cache.find_by_fingerprint, fingerprint)
        if goal.description is None
        else partial(cache.find_by_key, _make_key(fingerprint))
    )
    if verdict := next(find_verdicts(is_usable_verdict, now), None):
        return CachedGoal(verdict, verdict)
    # The job cannot take this verdict, but its own must be consistent with it.
    if trusted_entries and (verdict := next(find_verdicts(trusted_entries.__contains__, now), None)):
        return CachedGoal(verdict)
    if goal.description is None:
        return CachedGoal()
    hints = cache.find_by_key(_make_hint_key(goal, owner), is_usable, now) if goal.hint_key else iter(())
    bounds = cache.find_by_key(_make_key(f"depth {fingerprint}"), is_usable, now)
    bound = max(bounds, key=lambda bound: bound.fields["safe_depth"], default=None)
    return CachedGoal(None, next(hints, None), bound)


def evict_contradicted_entries(cache: Cache, fingerprint: str, goal: GoalState, execution: Execution) -> None:
    """An entry is evicted only on the word of an engine or a check that is trusted at least as much."""
    if goal.disagreed:
        is_trusted = any(
            attempt.has_answered and attempt.entry.wins_by_default for attempt in execution.attempts
        )
        cache.evict_entries(fingerprint, Trust.DEFAULT if is_trusted else Trust.NAMED, lambda _: True)
    elif goal.result and goal.result.is_answer and goal.result.fields["checked"]:
        cache.evict_entries(fingerprint, Trust.DEFAULT, partial(are_contradictory, goal.result.fields))


def cache_goal(cache: Cache, fingerprint: str, goal: GoalState, owner: str, now: float) -> None:
    result = goal.result
    if result is None and goal.bound:
        cache.add_entry(_make_key(f"depth {fingerprint}"), fingerprint, owner, goal.bound, now)
    elif result and result.is_answer and result is not goal.reference_result:
        frames = dict(zip(result.fields.get("frames", ()), result.frames, strict=False))
        if (hint := frames.pop(HINT, None)) and goal.spec.hint_key:
            cache.add_entry(
                _make_hint_key(goal.spec, owner),
                None,
                owner,
                Result({**result.fields, "frames": [HINT]}, [hint]),
                now,
            )
        # A trace's other frames describe one design, and the next design may differ outside the cone.
        frames = {MEMO: frames[MEMO]} if MEMO in frames else frames
        entry = Result({**result.fields, "frames": [*frames]}, [*frames.values()])
        cache.add_entry(_make_key(fingerprint), fingerprint, owner, entry, now)


def _make_hint_key(goal: GoalSpec, owner: str) -> bytes:
    """A hint is found by names, and comes from a different design, so only its owner may have it."""
    return _make_key(f"hint {owner} {goal.hint_key}")


def _make_key(name: str) -> bytes:
    return hashlib.sha256(f"{CACHE_EPOCH} goal {name}".encode()).digest()
