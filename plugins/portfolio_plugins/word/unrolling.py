"""Consecutive frames of a system in one incremental Bitwuzla solver."""

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import chain, islice

from bitwuzla import Bitwuzla, Kind, Option, Options, Result

from portfolio.wordlevel.safety import WordTrace
from portfolio_plugins.word.encoding import Encoding, Term

_CONGRUENCE_WINDOW = 16


class Unrolling:
    def __init__(self, encoding: Encoding, from_reset: bool, seed: int) -> None:
        self._encoding, self._manager = encoding, encoding.manager
        options = Options()
        options.set(Option.PRODUCE_MODELS, True)
        options.set(Option.SEED, seed % 2**32)
        self._solver = Bitwuzla(self._manager, options)
        self._initial = {state.node: encoding.create_variable(state.node) for state in encoding.states}
        self._inputs: list[dict[int, Term]] = []
        self._state = [
            encoding.apply_reset(state, variable) if from_reset else variable
            for state, variable in zip(encoding.states, self._initial.values(), strict=True)
        ]
        self._placeholders = [encoding.get_term(node) for node in (*self._initial, *encoding.inputs)]
        self._recent_wide_terms = deque[Term](maxlen=_CONGRUENCE_WINDOW)
        self.bads: list[list[Term]] = []
        """By frame and member."""

    def add_frame(self) -> None:
        """Append a frame, and assert its constraints."""
        encoding = self._encoding
        self._inputs.append({node: encoding.create_variable(node) for node in encoding.inputs})
        leaves = dict(zip(self._placeholders, [*self._state, *self._inputs[-1].values()], strict=True))
        groups = encoding.bads, encoding.next_terms, encoding.constraints, encoding.wide_terms
        terms = iter(self._manager.substitute_terms([*chain(*groups)], leaves))
        bads, self._state, constraints, wide_terms = ([*islice(terms, len(group))] for group in groups)
        self.bads.append(bads)
        self._solver.assert_formula(*constraints)
        for term in wide_terms:
            self._assert_congruence(term)

    def _assert_congruence(self, term: Term) -> None:
        """Equal operands give equal results. Bitwuzla would bit-blast both operators to find that."""
        make_term = self._manager.mk_term
        for other in self._recent_wide_terms:
            if (other.kind(), other.sort()) == (term.kind(), term.sort()):
                equalities = [
                    make_term(Kind.EQUAL, [*pair])
                    for pair in zip(term.children(), other.children(), strict=True)
                ]
                self._solver.assert_formula(
                    make_term(
                        Kind.IMPLIES, [make_term(Kind.AND, equalities), make_term(Kind.EQUAL, [term, other])]
                    )
                )
        self._recent_wide_terms.append(term)

    def exclude_members(self, members: Iterable[int], frame: int) -> None:
        """Assert that `members` are false in `frame`."""
        self._solver.assert_formula(*(self._negate(self.bads[frame][member]) for member in members))

    def find_reachable_members(self, members: Sequence[int], is_inductive_step: bool = False) -> list[int]:
        """Return the `members` that some path makes true in the last frame, or [] if there is no such path.

        In an inductive step, all `members` are false in the earlier frames.
        """
        bads = self.bads[-1]
        hypotheses = (
            [self._negate(frame[member]) for frame in self.bads[:-1] for member in members]
            if is_inductive_step
            else []
        )
        target = self._manager.mk_term(
            Kind.OR, [self._manager.mk_false(), *(bads[member] for member in members)]
        )
        result = self._solver.check_sat(*hypotheses, target)
        if result == Result.UNSAT:
            return []
        reached = [member for member in members if self._solver.get_value(bads[member]).is_true()]
        if not reached:
            raise RuntimeError(f"Bitwuzla returned {result} with a model in which no member is true")
        return reached

    def get_trace(self, shortest: bool) -> WordTrace:
        initial, *inputs = (
            {
                node: self._encoding.decode_value(node, self._solver.get_value(term))
                for node, term in variables.items()
            }
            for variables in (self._initial, *self._inputs)
        )
        return WordTrace(initial, inputs, shortest)

    def _negate(self, term: Term) -> Term:
        return self._manager.mk_term(Kind.NOT, [term])
