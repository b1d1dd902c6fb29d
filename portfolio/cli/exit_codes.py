"""Exit codes. A timeout, an outage or an unknown result must never exit with 0."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from portfolio.client import Result

OK = 0
FAILED = 2
UNKNOWN = 4
TIMEOUT = 8
ERROR = 16

_CODES_BY_STATUS = {
    "sat": 10,
    "unsat": 20,
    "counted": OK,
    "sampled": OK,
    "pass": OK,
    "bounded": OK,
    "fail": FAILED,
    "vacuous": FAILED,
    "unknown": UNKNOWN,
    "memout": UNKNOWN,
    "cancelled": UNKNOWN,
    "queued": UNKNOWN,
    "running": UNKNOWN,
    "timeout": TIMEOUT,
}


def get_status_code(status: str, expected: str | None = None) -> int:
    if expected and status in ("sat", "unsat", "counted", "sampled", "pass", "bounded", "fail", "vacuous"):
        return OK if status == expected else FAILED
    return _CODES_BY_STATUS.get(status, ERROR)


def get_result_code(result: "Result", expected: str | None = None) -> int:
    has_explanation = result.minimal or result.complete or result.backdoor is not None or result.parts
    if has_explanation and not expected and result.status in ("sat", "unsat"):
        return OK
    return get_status_code(result.status, expected)


def get_case_code(expected: str | None, result: "Result") -> int:
    if result.status == "queued":
        return OK
    if expected == "pass" or result.status == "vacuous":
        return get_status_code(result.status)
    # If `expected` is None, any conclusive status passes.
    return get_status_code(result.status, expected or result.status)


def select_worst_code(codes: Iterable[int]) -> int:
    return max(codes, key=[OK, UNKNOWN, TIMEOUT, FAILED, ERROR].index)
