"""System functions and tasks, and the built-in methods."""

import os
import re
from collections.abc import Callable
from typing import Any, ClassVar

from pyslang import ast

from portfolio.frontends.systemverilog import arithmetic
from portfolio.frontends.systemverilog.assertions import AssertionLowering, defer_sampled_value
from portfolio.frontends.systemverilog.datatypes import convert_constant, get_width, split_dimensions
from portfolio.frontends.systemverilog.drivers import get_declared_value
from portfolio.frontends.systemverilog.effects import has_effects
from portfolio.frontends.systemverilog.errors import NotIntegralError, create_unsupported_error
from portfolio.frontends.systemverilog.expressions import compare_case_equality, convert_to_two_state
from portfolio.frontends.systemverilog.memory_files import parse_memory_file
from portfolio.frontends.systemverilog.netlist import (
    CLOCKED,
    INITIAL,
    SIGNAL,
    Driver,
    Netlist,
    Process,
    SourceWarning,
    StateVariable,
    Variable,
    View,
    create_input,
    create_undefined,
    defer_term,
)
from portfolio.frontends.systemverilog.unknowns import defer_unknown_mask
from portfolio.wordlevel.operators import CONST
from portfolio.wordlevel.terms import (
    FALSE,
    TRUE,
    Term,
    add,
    and_,
    blend_bits,
    branch,
    concat,
    const,
    eq,
    extract,
    get_constant_bits,
    is_nonzero,
    ite,
    mark_known,
    mul,
    not_,
    or_,
    resize,
    substitute_leaves,
    xor,
)

GLOBAL_CLOCK = "$portfolio_global_clock"
"""Replaces `$global_clock` in a design that declares no global clocking."""

_FUNCTIONS: dict[str, Callable[[Term], Term]] = {
    "$signed": lambda a: a,
    "$unsigned": lambda a: a,
    "$clog2": arithmetic.compute_clog2,
    "$countones": lambda a: mark_known(arithmetic.count_ones(a)),
    "$onehot": lambda a: mark_known(and_(arithmetic.has_at_most_one_bit(a), is_nonzero(a))),
    "$onehot0": lambda a: mark_known(arithmetic.has_at_most_one_bit(a)),
    "$isunknown": lambda a: is_nonzero(defer_unknown_mask(a)),
}
_CHANGES: dict[str, Callable[[Term, Term], Term]] = {
    "$stable": eq,
    "$changed": lambda value, past_value: not_(eq(value, past_value)),
    "$rose": lambda value, past_value: and_(value, not_(past_value)),
    "$fell": lambda value, past_value: and_(not_(value), past_value),
}
_REDUCTIONS = {"sum": add, "product": mul, "and": and_, "or": or_, "xor": xor}
_OUTPUT_TASKS = (
    *(
        "$display",
        "$write",
        "$strobe",
        "$monitor",
        "$fdisplay",
        "$fwrite",
        "$fstrobe",
        "$fmonitor",
        "$fflush",
    ),
    *("$info", "$warning", "$dump", "$timeformat", "$printtimescale", "$writemem"),
)
"""Prefixes of the tasks that have no effect on the design."""

_SELF_DETERMINED = re.compile(r"Concatenation|Shift|Select|Argument|Cast|SequenceExpr")
"""Kinds of syntax whose operand takes no width from its context."""


class CallLowering(AssertionLowering):
    def __init__(
        self,
        root: ast.Symbol,
        netlist: Netlist,
        scopes_with_defaults: set[Any],
        read_data: Callable[[str, Any], str],
    ) -> None:
        """`read_data` returns the text of a file that is named at a source location."""
        super().__init__(root, netlist, scopes_with_defaults)
        self._read_data = read_data
        self._past_values: dict[tuple[object, ...], Term] = {}

    def evaluate_call(self, call: ast.CallExpression, context_width: int | None = None) -> Term:
        if not call.isSystemCall:
            return self.call_subroutine(call)
        name = call.subroutineName
        if name in ("$anyseq", "$anyconst"):
            return self._create_free_value(call, context_width)
        if function := _FUNCTIONS.get(name):
            return function(self.evaluate_expression(call.arguments[0]))
        if handler := self._CALLS.get(name):
            return handler(self, call)
        if name.startswith(_OUTPUT_TASKS):
            return self._evaluate_side_effects(call)
        if call.type.isFloating or call.type.isString:
            raise NotIntegralError(
                f"{name} is supported only in constant expressions", call.sourceRange.start
            )
        if (value := self.evaluate_constant(call)) is None:
            raise create_unsupported_error(call, f"{name} is not supported")
        return value

    def _create_free_value(self, call: ast.CallExpression, context_width: int | None) -> Term:
        """Slang types `call` as one bit; the enclosing conversion determines `context_width`."""
        width = self.evaluate_integer(call.arguments[0]) if call.arguments else context_width or 1
        parent = call.syntax.parent
        while parent.kind.name == "ParenthesizedExpression":
            parent = parent.parent
        if width < 1 or (context_width is None and (width > 1 or _SELF_DETERMINED.search(parent.kind.name))):
            raise create_unsupported_error(
                call,
                f"{call.subroutineName} has no width here (self-determined context): assign it to a wire",
            )
        value = create_input(width) if call.subroutineName == "$anyseq" else StateVariable(width).term
        return resize(value, context_width or 1)

    def _evaluate_side_effects(self, call: ast.CallExpression) -> Term:
        """Evaluate only the arguments with side effects, since the others may be times or strings."""

        for argument in call.arguments:
            if has_effects(argument):
                if not argument.type.isIntegral:
                    raise create_unsupported_error(
                        argument,
                        "a real or string value cannot have a check or a side effect"
                        f", got type {argument.type!s:.40}",
                    )
                self.evaluate_expression(argument)
        return FALSE

    def _report_error(self, call: ast.CallExpression) -> Term:
        if not self.is_reporting_failure:
            self.netlist.checks.append(self.create_check("assert", FALSE, call))
        return self._evaluate_side_effects(call)

    def _evaluate_finish(self, call: ast.CallExpression) -> Term:
        name = call.subroutineName
        if self.process.kind is INITIAL and and_(self.caller_path, self.store.path) is TRUE:
            raise create_unsupported_error(call, f"{name} ends the simulation at time 0")
        self.netlist.warnings.append(SourceWarning(f"{name} is ignored", call.sourceRange.start))
        return FALSE

    def _get_sampling_process(self, call: ast.CallExpression, clock: Any) -> Process:
        process = self.process if clock is None else self.create_clocked_process(clock.timingControl)
        if process is None or process.kind is not CLOCKED:
            raise create_unsupported_error(
                call, f"{call.subroutineName} needs a clock: expected a clocked block or a clocking event"
            )
        return process

    def _evaluate_past(self, call: ast.CallExpression) -> Term:
        operand, tick_count, gate, clock = _pad_arguments(call, 4)
        process, value = self._get_sampling_process(call, clock), self.evaluate_sampled_value(operand)
        enable = TRUE if gate is None else is_nonzero(self.evaluate_sampled_value(gate))
        for _ in range(1 if tick_count is None else self.evaluate_integer(tick_count)):
            value = self._get_past_value(value, enable, process)
        return value

    def _evaluate_change(self, call: ast.CallExpression) -> Term:
        (operand, clock), name = _pad_arguments(call, 2), call.subroutineName
        value = self.evaluate_sampled_value(operand)
        if name in ("$rose", "$fell"):
            value = extract(value, 0, 1)
        past_value = self._get_past_value(value, TRUE, self._get_sampling_process(call, clock))
        return mark_known(_CHANGES[name](defer_sampled_value(value), past_value))

    def _get_past_value(self, value: Term, enable: Term, process: Process) -> Term:
        enable = and_(enable, process.gate)
        key = value, enable, *[event.level for event in process.events]
        if value.op is not CONST and key not in self._past_values:
            register = Variable(("$past",), value.width, value.width, process.location)
            register.is_sampled = True
            register.declared_value = defer_term(value.width, lambda view: _get_default_sample(value, view))
            register.drivers.append(
                Driver(0, branch(enable, value, register.term), process.location, process)
            )
            self._past_values[key] = register.term
        return self._past_values.get(key, value)

    def _count_bits(self, call: ast.CallExpression) -> Term:
        value, *controls = [self.evaluate_expression(argument) for argument in call.arguments]
        matches = [
            arithmetic.reduce_tree(
                or_, [compare_case_equality(bit, extract(control, 0, 1)) for control in controls]
            )
            for bit in arithmetic.split_words(value, 1)
        ]
        return arithmetic.count_ones(concat(matches))

    def _reduce_array(self, call: ast.CallExpression) -> Term:
        if (
            isinstance(call.subroutine.extraInfo, ast.CallExpression.IteratorCallInfo)
            and call.subroutine.extraInfo.iterExpr
        ):
            raise create_unsupported_error(call, "`with` in an array method is not supported")
        words = arithmetic.split_words(self.evaluate_expression(call.arguments[0]), get_width(call.type))
        return arithmetic.reduce_tree(_REDUCTIONS[call.subroutineName], words)

    def _step_enum(self, call: ast.CallExpression) -> Term:
        operand, distance = _pad_arguments(call, 2)
        value, step = (
            self.evaluate_expression(operand),
            1 if distance is None else self.evaluate_integer(distance),
        )
        members = [convert_constant(member.value) for member in operand.type.canonicalType]
        result = convert_constant(operand.type.defaultValue)
        for index, member in enumerate(members):
            successor = members[(index + (step if call.subroutineName == "next" else -step)) % len(members)]
            result = ite(eq(value, member), successor, result)
        return result

    def _read_memory_file(self, call: ast.CallExpression) -> Term:
        """Words are loaded at ascending addresses, unless the start address is above the end address."""
        name, memory, start, end = _pad_arguments(call, 4)
        memory = memory.left if type(memory) is ast.AssignmentExpression else memory
        dimensions, word_type = split_dimensions(memory.type)
        reference, width = self.get_reference(memory), get_width(word_type)
        min_index, max_index = sorted(dimensions[0])
        first_address = min_index if start is None else self.evaluate_integer(start)
        last_address = max_index if end is None else self.evaluate_integer(end)
        dimension_sizes = [abs(left - right) + 1 for left, right in dimensions]
        row_size, direction = (
            reference.selected_width // width // dimension_sizes[0],
            1 if first_address <= last_address else -1,
        )
        path = self._evaluate_file_name(name)
        address, column = first_address, 0
        try:
            digit_bits = 4 if call.subroutineName == "$readmemh" else 1
            for entry in parse_memory_file(self._read_data(path, call.sourceRange.start), digit_bits, width):
                if isinstance(entry, int):
                    if not min(first_address, last_address) <= entry <= max(first_address, last_address):
                        raise ValueError(
                            f"the address {entry:#x} is outside the range {first_address} to {last_address}"
                        )
                    address, column = entry, 0
                elif (
                    max(min_index, min(first_address, last_address))
                    <= address
                    <= min(max_index, max(first_address, last_address))
                ):
                    position = _get_word_position(dimensions, (address - min_index) * row_size + column)
                    self.write_reference(
                        reference.select_bits(position * width, width),
                        entry if word_type.isFourState else convert_to_two_state(entry),
                        False,
                        memory,
                    )
                    column = (column + 1) % row_size
                    address += 0 if column else direction
        except ValueError as error:
            raise create_unsupported_error(call, f"{path}: {error}") from None
        return FALSE

    def _evaluate_file_name(self, expression: ast.Expression) -> str:
        if expression.type.isString:
            return self.evaluate_string(expression)
        packed_name = self.evaluate_integer(expression)
        return os.fsdecode(packed_name.to_bytes((packed_name.bit_length() + 7) // 8))

    _CALLS: ClassVar[dict[str, Callable[[Any, Any], Term]]] = {
        "$past": _evaluate_past,
        "$sampled": lambda self, call: defer_sampled_value(self.evaluate_sampled_value(call.arguments[0])),
        "$initstate": lambda self, _: self.netlist.first_frame,
        GLOBAL_CLOCK: lambda self, _: self.netlist.global_clock,
        "$countbits": _count_bits,
        **dict.fromkeys(_CHANGES, _evaluate_change),
        **dict.fromkeys(_REDUCTIONS, _reduce_array),
        **dict.fromkeys(("next", "prev"), _step_enum),
        **dict.fromkeys(("$error", "$fatal"), _report_error),
        **dict.fromkeys(("$finish", "$stop"), _evaluate_finish),
        **dict.fromkeys(("$readmemh", "$readmemb"), _read_memory_file),
        **dict.fromkeys(("$random", "$urandom"), lambda self, _: create_input(32)),
    }


def _pad_arguments(call: ast.CallExpression, argument_count: int) -> list[Any]:
    """Return `argument_count` arguments, with None for each one that is omitted."""
    arguments = [
        None if type(argument) is ast.EmptyArgumentExpression else argument for argument in call.arguments
    ]
    return arguments + [None] * (argument_count - len(arguments))


def _get_word_position(dimensions: list[list[int]], ordinal: int) -> int:
    """Return the position from the least significant word, given the rank in ascending index order."""
    position, stride = 0, 1
    for left, right in reversed(dimensions):
        size = abs(left - right) + 1
        ordinal, index = divmod(ordinal, size)
        position, stride = position + stride * (index if left >= right else size - 1 - index), stride * size
    return position


def _get_default_sample(value: Term, view: View) -> Term:
    """Before the first clock edge, a variable's sampled value is that of its declaration or its type."""

    def get_leaf_default(leaf: Term) -> Term:
        variable = leaf.value if leaf.op is SIGNAL else None
        if not isinstance(variable, Variable) or variable.net_type or variable.role == "input":
            return create_undefined(leaf.width)
        return view.link_term(get_declared_value(variable))

    bits, mask = get_constant_bits(substitute_leaves(value, get_leaf_default))
    return blend_bits(create_undefined(value.width), const(bits, value.width), const(mask, value.width))
