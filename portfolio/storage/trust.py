"""How well a cached answer is founded, which determines the jobs that it may serve."""

from enum import IntEnum

from portfolio_protocol.answers import NORMALISER, Answer
from portfolio_protocol.messages import Submit


class Trust(IntEnum):
    NAMED = 0
    """Unchecked, from an engine that can end a race only if the job names it."""

    DEFAULT = 1
    """Unchecked, from an engine that could have ended a default race."""

    CHECKED = 2


def get_trust(answer: Answer) -> Trust:
    # Samples are checked individually, but their distribution is unchecked.
    if answer["checked"] and "seed" not in answer:
        return Trust.CHECKED
    return Trust.DEFAULT if answer.get("wins_by_default") or answer["engine"] == NORMALISER else Trust.NAMED


def satisfies_request(engine: str, trust: int, request: Submit) -> bool:
    if request.needs_fresh_answer or (request.needs_checked_answer and trust != Trust.CHECKED):
        return False
    return engine in (NORMALISER, *request.engines) if request.engines else trust != Trust.NAMED
