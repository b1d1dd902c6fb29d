"""Replaces each signal in a term by its driver, on demand.

A vector may depend on its own other bits. If a driver is cyclic at word level, it is linked
again in successively smaller slices, and only a bit that depends on itself is a combinational loop.
"""

from bisect import bisect_right
from collections.abc import Callable
from functools import cache

from portfolio.frontends.systemverilog.drivers import list_segments
from portfolio.frontends.systemverilog.errors import SourceError
from portfolio.frontends.systemverilog.netlist import DEFERRED, SIGNAL, Segment, Signal, Storage, Variable
from portfolio.frontends.systemverilog.unknowns import DRIVING, drive_result, get_carried_mask
from portfolio.wordlevel.operators import (
    ADD,
    AND,
    CONCAT,
    CONST,
    EXTRACT,
    ITE,
    MUL,
    NOT,
    OR,
    SEXT,
    SUB,
    WRITE,
    XOR,
)
from portfolio.wordlevel.terms import (
    BRANCH,
    CONSTRUCTORS,
    FALSE,
    KNOWN,
    TRUE,
    Term,
    blend_bits,
    concat,
    extract,
    is_ones,
    is_zero,
    not_,
    rebuild_term,
    resize,
)


class LoopError(SourceError):
    pass


@cache
def get_segments(signal: Signal) -> tuple[list[int], list[Segment]]:
    """Return the segment offsets and the segments of `signal`."""
    if signal.alias is not None:
        segments = [Segment(0, signal.alias)]
    else:
        segments = list_segments(signal) if isinstance(signal, Variable) else signal.get_segments()  # type: ignore[misc]
    return [segment.offset for segment in segments], segments


class Linker:
    def __init__(self, read_storage: Callable[[Storage], Term], sampled: "Linker | None" = None) -> None:
        self.read_storage = read_storage
        self._sampled = sampled or self
        self._linked: dict[Term, Term] = {}
        self._active: set[object] = set()
        self._cyclic: set[object] = set()
        self.is_probing = False

    def link_sampled_term(self, term: Term) -> Term:
        return self._sampled.link_term(term)

    def link_term(self, term: Term) -> Term:
        result = self._linked.get(term)
        if result is not None:
            return result
        op, args = term.op, term.args
        if op is SIGNAL:
            result = self._read_signal(term.value, 0, term.width)
        elif not args:
            result = term.value(self) if op is DEFERRED else term
        elif op is EXTRACT and args[0].op is SIGNAL:
            result = self._read_signal(args[0].value, term.value, term.width)
        elif op is BRANCH or op is ITE:
            condition = self.link_term(args[0])
            if condition.op is CONST:
                result = self.link_term(args[1] if condition.value else args[2])
            else:
                result = CONSTRUCTORS[op](condition, self.link_term(args[1]), self.link_term(args[2]))
        elif op is NOT:
            result = not_(self.link_term(args[0]))
        elif op is AND or op is OR:
            result = self._link_gate(term)
        else:
            result = rebuild_term(term, [self.link_term(arg) for arg in args])
        if op in DRIVING and result.op not in DRIVING and not is_zero(get_carried_mask(result)):
            result = drive_result(result)
        self._linked[term] = result
        return result

    def _link_gate(self, term: Term) -> Term:
        is_controlling = is_zero if term.op is AND else is_ones
        a, b = term.args
        try:
            operand = self.link_term(a)
        except LoopError as error:
            return self._probe_gate(term, b, a, error)
        if operand.op is CONST and is_controlling(operand):
            return operand
        try:
            return CONSTRUCTORS[term.op](operand, self.link_term(b))
        except LoopError as error:
            return self._probe_gate(term, a, b, error)

    def _probe_gate(self, gate: Term, acyclic: Term, cyclic: Term, error: LoopError) -> Term:
        """The loop is false if it is broken whenever `acyclic` is non-controlling, as in a clock gate."""
        # Probes do not nest, or a real loop would take exponential time.
        if self.is_probing:
            raise error
        self.is_probing = True
        try:
            operand = self.link_term(acyclic)
            if (is_zero if gate.op is AND else is_ones)(operand):
                return operand
            if operand.width > 1 or operand.op is CONST:
                raise error
            view = AssumingLinker(self.read_storage, operand if gate.op is AND else not_(operand))
            view.is_probing = True
            return CONSTRUCTORS[gate.op](operand, view.link_term(cyclic))
        finally:
            self.is_probing = False

    def _read_signal(self, signal: Signal, offset: int, width: int) -> Term:
        offsets, segments = get_segments(signal)
        if len(segments) == 1:
            return self._link_driver(signal, segments[0].term, offset, width)
        parts, end, index = [], offset + width, bisect_right(offsets, offset) - 1
        while offset < end:
            start, term = segments[index]
            parts.append(
                self._link_driver(signal, term, offset - start, min(end, start + term.width) - offset)
            )
            offset, index = start + term.width, index + 1
        return concat(parts)

    def _link_driver(self, signal: Signal, term: Term, offset: int, width: int) -> Term:
        linked = self._linked.get(term)
        if linked is None and term not in self._active and term not in self._cyclic:
            self._active.add(term)
            try:
                linked = self.link_term(term)
            except LoopError:
                self._cyclic.add(term)
            finally:
                self._active.remove(term)
        return (
            self._link_slice(signal, term, offset, width)
            if linked is None
            else extract(linked, offset, width)
        )

    def _link_slice(self, signal: Signal, term: Term, offset: int, width: int) -> Term:
        key = signal, term, offset, width
        if key not in self._active and key not in self._cyclic:
            self._active.add(key)
            try:
                return self.link_term(_push_slice(term, offset, width))
            except LoopError:
                if width == 1:
                    raise
                self._cyclic.add(key)
            finally:
                self._active.remove(key)
        elif width == 1:
            raise LoopError(
                f"{signal.name} depends on itself: combinational loops are not supported", signal.location
            )
        half_width = width // 2
        low_slice = self._link_slice(signal, term, offset, half_width)
        return concat((low_slice, self._link_slice(signal, term, offset + half_width, width - half_width)))


class AssumingLinker(Linker):
    """Links terms under the assumption that the linked bit `level` is 1."""

    def __init__(
        self, read_storage: Callable[[Storage], Term], level: Term, sampled: Linker | None = None
    ) -> None:
        super().__init__(read_storage, sampled)
        self._bit, self._value = (level.args[0], FALSE) if level.op is NOT else (level, TRUE)

    def link_term(self, term: Term) -> Term:
        result = super().link_term(term)
        return self._value if result is self._bit else result


@cache
def _push_slice(term: Term, offset: int, width: int) -> Term:
    """Return a slice of `term` that reads as few bits of its operands as its operator allows."""
    op, args = term.op, term.args
    if op in (AND, OR, XOR, NOT, KNOWN):
        return rebuild_term(term, [_push_slice(arg, offset, width) for arg in args])
    if op is ITE or op is BRANCH:
        return rebuild_term(
            term, [_push_slice(args[0], 0, 1), *[_push_slice(arg, offset, width) for arg in args[1:]]]
        )
    if op in (ADD, SUB, MUL):
        return extract(
            rebuild_term(term, [_push_slice(arg, 0, offset + width) for arg in args]), offset, width
        )
    if op is EXTRACT:
        return _push_slice(args[0], term.value + offset, width)
    if op is WRITE and args[1] is FALSE and args[2].width == term.width:
        return blend_bits(*[_push_slice(arg, offset, width) for arg in (args[0], args[2], args[3])])
    part = extract(term, offset, width)
    if part.op is CONCAT:
        return concat([_push_slice(arg, 0, arg.width) for arg in part.args])
    if part.op is SEXT:
        return resize(_push_slice(part.args[0], 0, part.args[0].width), width, signed=True)
    return _push_slice(part, 0, width) if op is CONCAT or op is SEXT else part
