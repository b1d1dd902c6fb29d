"""The base class of word-level engines."""

from abc import abstractmethod
from collections.abc import Iterator

from portfolio.engine.base import Engine, Run
from portfolio.problems import Safe
from portfolio.wordlevel.safety import WordProof, WordSafety, WordTrace

WordVerdict = WordTrace | WordProof | Safe

JointWordVerdict = tuple[list[int], WordVerdict]
"""Indices into `WordSafety.members`, and their verdict."""


class WordEngine(Engine[WordSafety, WordVerdict]):
    """Decides safety properties of a SystemVerilog or BTOR2 design, before it is bit-blasted.

    `share` gets the full design, with no members and no `memories`.
    """

    task = "word"

    @abstractmethod
    def solve_jointly(self, problem: WordSafety, run: Run) -> Iterator[JointWordVerdict]:
        """Yield each verdict as it is found, and each member at most once.

        A proof covers its members together, and may assume those of an earlier proof in this call.
        `run.report_depth` refers to all members that have no verdict yet.
        """

    def solve(self, problem: WordSafety, run: Run) -> WordVerdict | None:
        """Decide a problem with one member."""
        return next((verdict for _, verdict in self.solve_jointly(problem, run)), None)
