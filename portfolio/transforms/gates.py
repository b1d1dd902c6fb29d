"""Word-level operators as AND gates. A word is a sequence of AIGER literals, least significant first."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from portfolio.problems.circuit import FALSE, TRUE, AigLiterals, make_literals
from portfolio.transforms.builder import Builder

Word = list[int]

VECTOR_BITS = 2048
"""The minimum width of a word stored as a NumPy array and built vectorised, without constant folding."""


class GateLimitError(Exception):
    pass


class GateBuilder(Builder):
    """Buffers individual gates, with constant folding."""

    def __init__(self, input_count: int, latch_count: int, max_nodes: int) -> None:
        super().__init__(input_count, latch_count)
        self._max_nodes = max_nodes
        self._pending: Word = []

    def reserve_gates(self, gate_count: int) -> None:
        """Raise `GateLimitError` if adding `gate_count` gates would exceed `max_nodes`."""
        if self.nodes + len(self._pending) // 2 + gate_count > self._max_nodes:
            raise GateLimitError

    def flush_gates(self) -> None:
        if self._pending:
            operands, self._pending = make_literals(self._pending), []
            super().add_and(operands[0::2], operands[1::2])

    def add_and(self, left: Any, right: Any) -> AigLiterals:
        self.flush_gates()
        return super().add_and(left, right)

    def make_and(self, left: int, right: int) -> int:
        if left <= TRUE:
            return left and right
        if right <= TRUE:
            return right and left
        if left ^ right <= 1:
            return left if left == right else FALSE
        pending_operands = self._pending
        pending_operands += (left, right)
        return 2 * self.nodes + len(pending_operands) - 2

    def make_or(self, left: int, right: int) -> int:
        return self.make_and(left ^ 1, right ^ 1) ^ 1

    def make_xor(self, left: int, right: int) -> int:
        if left <= TRUE or right <= TRUE or left ^ right <= 1:
            return left ^ right
        # This three-gate form is structurally identical to a half adder's and to Yosys's XOR.
        return self.make_mux(left, right, right ^ 1) ^ 1

    def make_mux(self, condition: int, if_true: int, if_false: int) -> int:
        if if_true == if_false or condition <= TRUE:
            return if_true if condition else if_false
        if if_true <= TRUE:
            return self.make_or(condition, if_false) if if_true else self.make_and(condition ^ 1, if_false)
        if if_false <= TRUE:
            return self.make_or(condition ^ 1, if_true) if if_false else self.make_and(condition, if_true)
        pending_operands = self._pending
        first_literal = 2 * self.nodes + len(pending_operands)
        pending_operands += (
            condition,
            if_true,
            condition ^ 1,
            if_false,
            first_literal + 1,
            first_literal + 3,
        )
        return first_literal + 5

    def reduce_word(self, gate: Callable[[int, int], int], word: Word) -> int:
        while len(word) > 1:
            word = [*map(gate, word[0::2], word[1::2]), *word[len(word) & ~1 :]]
        return word[0]

    def select_word(self, condition: int, if_true: Any, if_false: Any) -> Any:
        if condition <= TRUE:
            return if_true if condition else if_false
        if len(if_true) < VECTOR_BITS:
            make_mux = self.make_mux
            return [
                make_mux(condition, true_bit, false_bit)
                for true_bit, false_bit in zip(to_list(if_true), to_list(if_false), strict=True)
            ]
        self.reserve_gates(3 * len(if_true))
        return self.add_mux(condition, make_literals(if_true), make_literals(if_false))

    def add_words(self, left: Word, right: Word, carry: int = FALSE) -> tuple[Word, int]:
        """Return the sum and the carry out."""
        make_and, sum_bits = self.make_and, []
        for left_bit, right_bit in zip(left, right, strict=True):
            generate = make_and(left_bit, right_bit)
            propagate = (
                make_and(make_and(left_bit ^ 1, right_bit ^ 1) ^ 1, generate ^ 1)
                if left_bit > TRUE and right_bit > TRUE
                else left_bit ^ right_bit
            )
            propagated_carry = make_and(propagate, carry)
            is_constant = propagate <= TRUE or carry <= TRUE
            sum_bits.append(
                propagate ^ carry
                if is_constant
                else make_and(make_and(propagate ^ 1, carry ^ 1) ^ 1, propagated_carry ^ 1)
            )
            carry = make_and(generate ^ 1, propagated_carry ^ 1) ^ 1
        return sum_bits, carry

    def subtract_words(self, minuend: Word, subtrahend: Word) -> tuple[Word, int]:
        """Return the difference, and whether `minuend` is at least `subtrahend`."""
        return self.add_words(minuend, invert_word(subtrahend), TRUE)

    def is_less(self, left: Word, right: Word) -> int:
        is_less_literal = FALSE
        for left_bit, right_bit in zip(left, right, strict=True):
            is_less_literal = self._compute_majority(left_bit ^ 1, right_bit, is_less_literal)
        return is_less_literal

    def _compute_majority(self, a: int, b: int, c: int) -> int:
        low, middle, high = sorted((a, b, c))
        if low <= TRUE:
            return self.make_or(middle, high) if low else self.make_and(middle, high)
        return self.make_or(self.make_and(a, b), self.make_and(self.make_or(a, b), c))

    def is_equal(self, left: Word, right: Word) -> int:
        return self.reduce_word(self.make_and, invert_word([*map(self.make_xor, left, right)]))

    def multiply_words(self, multiplicand: Word, multiplier: Word) -> Word:
        if multiplier.count(FALSE) < multiplicand.count(FALSE):
            multiplicand, multiplier = multiplier, multiplicand
        self.reserve_gates(
            4 * (len(multiplicand) - multiplicand.count(FALSE)) * (len(multiplier) - multiplier.count(FALSE))
        )
        product = [FALSE] * len(multiplicand)
        for shift, bit in enumerate(multiplier):
            if bit:
                product[shift:] = self.add_words(
                    product[shift:],
                    [self.make_and(bit, literal) for literal in multiplicand[: len(multiplicand) - shift]],
                )[0]
        return product

    def divide_words(self, dividend: Word, divisor: Word) -> tuple[Word, Word]:
        """Return the quotient and the remainder, by restoring division."""
        width = len(dividend)
        if divisor.count(FALSE) == width - 1 and TRUE in divisor:
            shift = divisor.index(TRUE)
            return pad_word(dividend[shift:], width), pad_word(dividend[:shift], width)
        self.reserve_gates(5 * (width - dividend.count(FALSE)) * (width - divisor.count(FALSE)))
        high_bits_nonzero = [FALSE]
        for bit in divisor[::-1]:
            high_bits_nonzero.append(self.make_or(high_bits_nonzero[-1], bit))
        quotient, remainder = [], list[int]()
        for bit_count, bit in enumerate(dividend[::-1], 1):
            remainder.insert(0, bit)
            difference, quotient_bit = self.subtract_words(remainder, divisor[:bit_count])
            quotient.append(
                quotient_bit := self.make_and(quotient_bit, high_bits_nonzero[width - bit_count] ^ 1)
            )
            remainder = to_list(self.select_word(quotient_bit, difference, remainder))
        return quotient[::-1], remainder

    def shift_right(self, word: Word, amount: Word, fill: int = FALSE) -> Word:
        stage_count = (len(word) - 1).bit_length()
        for stage, bit in enumerate(amount[:stage_count]):
            word = to_list(self.select_word(bit, pad_word(word[1 << stage :], len(word), fill), word))
        overflow = self.reduce_word(self.make_or, [FALSE, *amount[stage_count:]])
        return to_list(self.select_word(overflow, [fill] * len(word), word))

    def read_memory(self, memory: Any, index: Word, width: int) -> Word:
        level_count = min(len(index), (len(memory) // width - 1).bit_length())
        memory = memory[: width << level_count]
        for level in reversed(range(level_count)):
            lower_half, upper_half = memory[: width << level], memory[width << level :]
            memory = self.select_word(
                index[level],
                concat_words([upper_half, [FALSE] * (len(lower_half) - len(upper_half))]),
                lower_half,
            )
        overflow = self.reduce_word(self.make_or, [FALSE, *index[level_count:]])
        return to_list(self.select_word(overflow, [FALSE] * width, memory))

    def write_memory(self, memory: Any, index: Word, data: Word, mask: Word) -> Any:
        width, is_vector = len(data), len(memory) >= VECTOR_BITS and len(memory) > 16 * len(data)
        word_count = len(memory) // width
        self.reserve_gates(3 * word_count * (width - mask.count(FALSE)))
        new_memory = make_literals(memory).copy() if is_vector else list(to_list(memory))
        word_selects = self._decode_index(index, word_count)
        enables = {
            bit: [self.make_and(bit, word_select) for word_select in word_selects]
            for bit in dict.fromkeys(mask)
            if bit
        }
        for column, (value, bit) in enumerate(zip(data, mask, strict=True)):
            if bit and is_vector:
                enables[bit] = make_literals(enables[bit])  # type: ignore[assignment]
                new_memory[column::width] = self.add_mux(enables[bit], value, new_memory[column::width])
            elif bit:
                new_memory[column::width] = [
                    *map(self.make_mux, enables[bit], [value] * word_count, new_memory[column::width])
                ]
        return new_memory

    def _decode_index(self, index: Word, word_count: int) -> Word:
        level_count = (word_count - 1).bit_length()
        word_selects = [self.reduce_word(self.make_and, [TRUE, *invert_word(index[level_count:])])]
        for bit in pad_word(index[:level_count], level_count):
            upper_selects = [
                self.make_and(word_select, bit)
                for word_select in word_selects[: word_count - len(word_selects)]
            ]
            word_selects = [
                self.make_and(word_select, bit ^ 1) for word_select in word_selects
            ] + upper_selects
        return word_selects


def invert_word(word: Word) -> Word:
    return [literal ^ 1 for literal in word]


def pad_word(word: Word, width: int, fill: int = FALSE) -> Word:
    return word + [fill] * (width - len(word))


def to_list(word: Any) -> Word:
    return word if type(word) is list else word.tolist()


def concat_words(words: Sequence[Any]) -> Any:
    if sum(map(len, words)) >= VECTOR_BITS:
        return np.concatenate([make_literals(word) for word in words])
    return [literal for word in words for literal in to_list(word)]
