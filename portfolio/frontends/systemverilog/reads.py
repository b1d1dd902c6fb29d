"""Which bits a process reads from outside, as opposed to those that it has just assigned."""

from portfolio.frontends.systemverilog.netlist import SIGNAL, Signal, Variable
from portfolio.frontends.systemverilog.store import Target
from portfolio.wordlevel.operators import CONCAT, EXTRACT, ITE, WRITE
from portfolio.wordlevel.terms import BRANCH, Term, sort_topologically


def get_range_mask(offset: int, width: int) -> int:
    return (1 << width) - 1 << offset


class ReadLog:
    """Reads are logged as they are, and analysed on demand."""

    def __init__(self) -> None:
        self.variables: dict[Variable, list[tuple[int, Term]]] = {}
        """For each, the offset and the result of the reads that are not yet in `_masks`."""

        self.direct: set[Variable] = set()
        """Those read outside any function or task."""

        self._masks: dict[Variable, int] = {}
        self._memo: dict[tuple[Variable, Term, int], int] = {}

    def record_read(self, variable: Variable, offset: int, value: Term, is_direct: bool) -> None:
        self.variables.setdefault(variable, []).append((offset, value))
        if is_direct:
            self.direct.add(variable)

    def get_mask(self, variable: Variable, hold: Signal | None = None) -> int:
        mask = self._masks.get(variable, 0)
        if pending_reads := self.variables.get(variable):
            for offset, value in pending_reads:
                mask |= self._find_unassigned_bits(variable, hold, value, offset)
            pending_reads.clear()
            self._masks[variable] = mask
        return mask

    def overlaps_term(self, term: Term) -> bool:
        """Return whether the process reads any bit of a variable that `term` reads."""
        if term.op is SIGNAL:
            return bool(self.get_mask(term.value))
        if term.op is EXTRACT and term.args[0].op is SIGNAL:
            return bool(self.get_mask(term.args[0].value) & get_range_mask(term.value, term.width))
        return any(map(self.overlaps_term, term.args))

    def is_stale(self, target: Target, offset: int, width: int, data: Term | None) -> bool:
        """Return whether assigning `data` invalidates an earlier read. `q = en ? d : q` does not."""
        variable = target.variable
        if variable not in self.variables:
            return False
        range_mask = get_range_mask(offset, width)
        if not self.get_mask(variable, target.hold) & range_mask:
            return False
        if data is None or not self._is_hold_only(target, data, offset):
            return True
        self._masks[variable] &= ~range_mask
        return False

    def _find_unassigned_bits(self, variable: Variable, hold: Signal | None, term: Term, offset: int) -> int:
        """Return the bits that `term`, which lies at `offset` in `variable`, may propagate unchanged."""
        op = term.op
        if op is SIGNAL:
            return get_range_mask(0, term.width) if term.value in (variable, hold) and not offset else 0
        if op not in (EXTRACT, CONCAT, BRANCH, ITE, WRITE):
            return 0
        mask = self._memo.get((variable, term, offset))
        if mask is None:
            mask = 0
            for operand, start in _list_data_operands(term, offset):
                mask |= self._find_unassigned_bits(variable, hold, operand, start)
            if mask and op is EXTRACT:
                mask &= get_range_mask(0, max(0, offset + term.width)) >> max(0, offset) << max(0, offset)
            self._memo[variable, term, offset] = mask
        return mask

    def _is_hold_only(self, target: Target, term: Term, offset: int) -> bool:
        if not self._find_unassigned_bits(target.variable, target.hold, term, offset):
            return target.base not in sort_topologically([term])
        control_args = (
            term.args[:1] if term.op in (BRANCH, ITE) else term.args[1:] if term.op is WRITE else ()
        )
        return target.base not in sort_topologically(control_args) and all(
            self._is_hold_only(target, *operand) for operand in _list_data_operands(term, offset)
        )


def _list_data_operands(term: Term, offset: int) -> list[tuple[Term, int]]:
    op, args = term.op, term.args
    if op is EXTRACT:
        return [(args[0], offset - term.value)]
    if op is CONCAT:
        return [(arg, offset + start) for arg, start in zip(args, term.value, strict=True)]
    return [(arg, offset) for arg in (args[:1] if op is WRITE else args[1:])]
