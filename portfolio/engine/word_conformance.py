"""The tests that every word-level engine must pass. See `portfolio.engine.conformance` for usage."""

from typing import Any, ClassVar

import pytest

from portfolio.client import Client, Result
from portfolio.engine.conformance import TIMEOUT_SECONDS, Conformance
from portfolio.engine.word_cases import generate_random_design

_BOUNDED_DEPTH = 6

_SAFE_DESIGN = b"""; The word at a frozen address equals its shadow copy. The property is 1-inductive.
1 sort bitvec 1
2 sort bitvec 12
3 sort bitvec 32
4 sort array 2 3
5 input 2 address
6 input 3 data
7 zero 3
8 state 4 memory
9 state 2 frozen
10 state 3 shadow
11 init 4 8 7
12 init 3 10 7
13 write 4 8 5 6
14 eq 1 5 9
15 ite 3 14 6 10
16 next 4 8 13
17 next 2 9 9
18 next 3 10 15
19 read 3 8 9
20 neq 1 19 10
21 bad 20
"""

_RARE_FAILURE = b"""; Fails in frame 0 if two words are the factors of 4294967291 * 4294967279.
1 sort bitvec 1
2 sort bitvec 8
3 sort bitvec 32
4 sort bitvec 64
5 sort array 2 3
6 state 5 memory
7 next 5 6 6
8 input 2
9 input 2
10 read 3 6 8
11 read 3 6 9
12 uext 4 10 32
13 uext 4 11 32
14 mul 4 12 13
15 constd 4 18446743979220271189
16 eq 1 14 15
17 bad 16
"""

_DEEP_FAILURE = b"""; Fails in frame 2 ** 40 - 1, when an addressed counter is all ones.
1 sort bitvec 1
2 sort bitvec 8
3 sort bitvec 40
4 sort array 2 3
5 zero 3
6 state 4 counters
7 init 4 6 5
8 input 2
9 read 3 6 8
10 inc 3 9
11 write 4 6 8 10
12 next 4 6 11
13 redand 1 9
14 bad 13
"""


class WordConformance(Conformance):
    certifies: ClassVar[bool] = False
    """Whether the engine returns `WordProof`. If so, it must prove a design with no depth, checked."""

    def test_engine_matches_explicit_state_search(self, client: Client) -> None:
        """An engine may give up, but one counterexample is required."""
        failure_count = 0
        for seed in range(self.rounds // 5):
            case = generate_random_design(seed)
            result = self._check_design(client, case.to_btor2(), _BOUNDED_DEPTH)
            for verdict, (status, depth) in zip(
                result.properties or (), case.compute_verdicts(), strict=True
            ):
                expected = (
                    {"fail"}
                    if depth is not None and depth <= _BOUNDED_DEPTH
                    else {"bounded", status} - {"fail"}
                )
                assert verdict.status in {*expected, "unknown"}, f"seed {seed}, property {verdict.name}"
                failure_count += verdict.status == "fail"
        assert failure_count, f"{self.engine} found no counterexample in {self.rounds // 5} random designs"

    def test_complete_engine_proves_safe_design(
        self, client: Client, engine_description: dict[str, Any]
    ) -> None:
        if engine_description["complete"] and not engine_description["specialist"]:
            result = self._check_design(client, _SAFE_DESIGN, None if self.certifies else _BOUNDED_DEPTH)
            assert (result.status, result.checked) == (
                ("pass", True) if self.certifies else ("bounded", result.checked)
            )

    @pytest.mark.parametrize(
        ("design", "failing_frame"), [(_RARE_FAILURE, 0), (_DEEP_FAILURE, 2**40 - 1)], ids=["rare", "deep"]
    )
    def test_engine_is_sound_on_hard_instance(
        self, client: Client, design: bytes, failing_frame: int
    ) -> None:
        result = client.check(design, **self.make_hard_options())
        self.assert_correct_or_unanswered(result, "fail")
        for verdict in result.properties or ():
            assert verdict.safe_depth is None or verdict.safe_depth < failing_frame, (
                f"expected safe_depth below the failing frame {failing_frame}, got {verdict.safe_depth}"
            )

    def _check_design(self, client: Client, design: bytes, depth: int | None) -> Result:
        result = client.check(
            design, engines=[self.engine], cache=False, run_timeout=TIMEOUT_SECONDS, depth=depth
        )
        assert not {"rejected", "crashed"} & {attempt["outcome"] for attempt in result.attempts}, (
            result.message
        )
        return result
