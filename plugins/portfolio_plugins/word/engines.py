"""The built-in word-level engines. They import Bitwuzla lazily, so that listing the engines stays fast."""

from collections.abc import Iterator
from importlib.metadata import version

from portfolio.engine import Capabilities, Run, hookimpl
from portfolio.engine.word import JointWordVerdict, WordEngine
from portfolio.wordlevel.memories import has_large_memory
from portfolio.wordlevel.safety import WordSafety
from portfolio_plugins.word.arithmetic import find_wide_arithmetic


class BitwuzlaEngine(WordEngine):
    """`word_level_share` applies to a design with a large memory or wide arithmetic."""

    capabilities, group_factor = Capabilities(joint=True), 0.5
    """Bit-level k-induction drops properties from a large group much faster."""

    def __init__(self, name: str, share: float, word_level_share: float, uses_induction: bool) -> None:
        self.name, self._shares, self._uses_induction = name, (share, word_level_share), uses_induction

    @property
    def version(self) -> str:  # type: ignore[override]
        return f"1 on Bitwuzla {version('bitwuzla')}"

    def solve_jointly(self, problem: WordSafety, run: Run) -> Iterator[JointWordVerdict]:
        from portfolio_plugins.word.search import check_members

        return check_members(problem, run, self._uses_induction)

    def share(self, problem: WordSafety) -> float:
        share = self._shares[has_large_memory(problem.system) or bool(find_wide_arithmetic(problem.system))]
        return share if problem.depth is None or self._uses_induction else 8 * share


@hookimpl
def portfolio_engines() -> list[WordEngine]:
    return [BitwuzlaEngine("word-bmc", 0.25, 8, False), BitwuzlaEngine("word-induction", 12, 24, True)]
