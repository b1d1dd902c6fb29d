"""Random expressions and selects."""

from collections.abc import Sequence
from math import prod
from random import Random
from typing import NamedTuple

from benchmarks.random_modules.profiles import Profile
from benchmarks.random_modules.variables import Range, Variable, choose_width

_BINARY = ("+", "+", "-", "-", "&", "|", "^", "^", "~^")
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_REDUCTIONS = ("&", "|", "^", "~&", "~|", "~^", "!")
_SHIFTS = ("<<", ">>", "<<<", ">>>", ">>>")
_CHEAP_WIDTH = 12
"""The gate count of `*`, `/` and `**` is quadratic, so they are rarely generated above this width."""


class Context(NamedTuple):
    max_width: int
    """The limit on the width of an operand."""

    depth: int = 2
    is_known: bool = True
    """Whether no bit of the result may be x."""

    is_sized: bool = False
    """Whether unsized literals are illegal, as in a concatenation."""


class Function(NamedTuple):
    name: str
    argument_count: int


class ExpressionGenerator:
    def __init__(
        self,
        random: Random,
        profile: Profile,
        variables: Sequence[Variable],
        functions: Sequence[Function] = (),
    ) -> None:
        self.random, self.profile, self.variables, self.functions = random, profile, variables, functions

    def extend_scope(self, *variables: Variable) -> "ExpressionGenerator":
        return ExpressionGenerator(self.random, self.profile, [*self.variables, *variables], self.functions)

    def create_value(self, target_width: int, is_known: bool = True) -> str:
        max_width = max(target_width, choose_width(self.random), 8)
        return self.create_expression(Context(max_width, self.random.choice((0, 1, 1, 2, 2, 3)), is_known))

    def create_condition(self) -> str:
        """Return a narrow expression or a comparison, since a wide value is rarely zero."""
        if self.random.random() < 0.5:
            return self.create_expression(Context(self.random.randint(1, 2), self.random.randint(0, 1)))
        return self._create_comparison(Context(max(8, choose_width(self.random)), self.random.randint(0, 1)))

    def create_literal(self, max_width: int, is_sized: bool = False) -> str:
        random = self.random
        if not is_sized and random.random() < 0.3:
            value = random.randint(0, 20)
            return random.choice(
                ("'0", "'1", f"{value}", f"{value}", f"(-{value})", f"'h{value}", f"'sd{value}")
            )
        width = random.randint(1, max_width)
        return f"{width}'{random.choice(('', 's'))}h{choose_bits(random, width):x}"

    def create_expression(self, context: Context) -> str:
        random = self.random
        if context.depth <= 0:
            if random.random() < 0.15:
                return self.create_literal(context.max_width, context.is_sized)
            return self._create_read(context)
        subcontext = context._replace(depth=context.depth - random.choice((1, 1, 2)))
        create, random_value = self.create_expression, random.random()
        if random_value < 0.27:
            return f"({create(subcontext)} {random.choice(_BINARY)} {create(subcontext)})"
        if random_value < 0.33:
            return f"({random.choice('-~+')}{create(subcontext)})"
        if random_value < 0.44:
            shift_context = subcontext._replace(max_width=random.choice((2, 3, 3, 6, context.max_width)))
            return f"({create(subcontext)} {random.choice(_SHIFTS)} {create(shift_context)})"
        if random_value < 0.53:
            return self._create_comparison(subcontext)
        if random_value < 0.57:
            return f"({random.choice(_REDUCTIONS)}{create(subcontext)})"
        if random_value < 0.6:
            return f"({create(subcontext)} {random.choice(('&&', '||'))} {create(subcontext)})"
        if random_value < 0.68:
            return (
                f"({create(subcontext._replace(max_width=2))} ? {create(subcontext)} : {create(subcontext)})"
            )
        if random_value < 0.76:
            return self._create_concatenation(subcontext)
        if random_value < 0.87:
            return self._create_cast(subcontext)
        if random_value < 0.91 and self.functions:
            name, argument_count = random.choice(self.functions)
            arguments = (create(subcontext._replace(is_known=True)) for _ in range(argument_count))
            return f"{name}({', '.join(arguments)})"
        if random.random() < (_CHEAP_WIDTH / context.max_width) ** 3:
            return self._create_product(subcontext)
        return self._create_read(context)

    def _create_comparison(self, context: Context) -> str:
        if self.profile.has_set_and_stream_operators and self.random.random() < 0.2:
            return self._create_membership(context)
        operator = self.random.choice(_COMPARISONS + (("===", "!==") if context.is_known else ()))
        return f"({self.create_expression(context)} {operator} {self.create_expression(context)})"

    def _create_membership(self, context: Context) -> str:
        """All operands have one type, since tools differ on whether they are sized together or in pairs."""
        random = self.random
        width, sign = random.randint(2, 6), random.choice(("", "s"))
        cast = "$signed" if sign else "$unsigned"
        value, item = (f"{cast}({width}'({self.create_expression(context)}))" for _ in range(2))
        low, high = (
            f"{width}'{sign}d{bound}" for bound in sorted(random.choices(range(1 << width - 1), k=2))
        )
        pattern = f"{width}'{sign}b{''.join(random.choices('01?', k=width))}"
        items = random.sample((low, f"[{low}:{high}]", f"[{item}:{high}]", pattern), random.randint(1, 3))
        return f"({value} inside {{{', '.join(items)}}})"

    def _create_concatenation(self, context: Context) -> str:
        operand_count, repeat_count = self.random.randint(1, 3), self.random.choice((1, 1, 1, 2, 3))
        subcontext = context._replace(
            max_width=max(1, context.max_width // (operand_count * repeat_count)), is_sized=True
        )
        operands = ", ".join(self.create_expression(subcontext) for _ in range(operand_count))
        return f"{{{operands}}}" if repeat_count == 1 else f"{{{repeat_count}{{{operands}}}}}"

    def _create_cast(self, context: Context) -> str:
        random = self.random
        if random.random() < 0.2:
            # A two-state type converts x to 0, whereas the model leaves it unconstrained.
            cast, context = random.choice(("int'", "byte'")), context._replace(is_known=True)
        else:
            size_cast = f"{random.randint(1, context.max_width)}'"
            cast = random.choice(
                ("$signed", "$signed", "$unsigned", "signed'", "unsigned'", size_cast, size_cast)
            )
        return f"{cast}({self.create_expression(context)})"

    def _create_product(self, context: Context) -> str:
        random, create = self.random, self.create_expression
        operator = random.choice(("*", "*", "/", "%", "**"))
        # An unsized literal would widen the operation to 32 bits.
        context = context._replace(is_sized=context.is_sized or random.random() < 0.9)
        if operator == "**":
            exponent = create(Context(2, 0, context.is_known, True))
            # Zero to a negative power is x.
            if context.is_known or random.random() < 0.5:
                return f"({create(context)} ** {{{exponent}}})"
            # With a negative exponent, Icarus interprets an unsigned all-ones base as -1.
            return f"$signed($signed({create(context)}) ** {exponent})"
        right = create(context)
        if operator != "*" and context.is_known:
            right = f"({right} | 2'sd1)"
        return f"({create(context)} {operator} {right})"

    def _create_read(self, context: Context) -> str:
        variables = [variable for variable in self.variables if variable.is_known or not context.is_known]
        if not variables:
            return self.create_literal(context.max_width, context.is_sized)
        return self.create_select(self.random.choice(variables), context)[0]

    def create_select(self, variable: Variable, context: Context, is_write: bool = False) -> tuple[str, int]:
        """Return `variable` or a part of it, and the width. Indices are in range if `context.is_known`."""
        random, text, packed = self.random, variable.name, variable.packed
        has_all_selects = self.profile.has_all_selects
        outer_context = context if has_all_selects else context._replace(depth=-1, is_known=True)
        # In Icarus an index out of range in one of several dimensions can select another element.
        word_context = context._replace(is_known=True) if len(variable.unpacked) > 1 else context
        context = context._replace(is_known=True) if len(packed) > 1 else context
        for bounds in variable.unpacked:
            text += f"[{self._create_index(bounds.low, bounds.size, word_context)}]"
        if variable.fields and random.random() < 0.8:
            field = random.choice(variable.fields)
            text, packed = f"{text}.{field.name}", field.packed
            context = outer_context
        width = prod(bounds.size for bounds in packed)
        for dimension, bounds in enumerate(packed, 1):
            if width <= context.max_width and random.random() < (0.5 if is_write else 0.65):
                break
            width //= bounds.size
            if width <= context.max_width and random.random() < 0.65:
                element_count = random.randint(1, min(bounds.size, context.max_width // width))
                if has_all_selects or (dimension == len(packed) and not variable.fields):
                    return text + self._create_part_select(
                        bounds, element_count, context
                    ), element_count * width
                return text + self._create_range_select(bounds, element_count, True), element_count * width
            index = self._create_index(
                bounds.low, bounds.size, context if dimension == len(packed) else outer_context
            )
            text += f"[{index}]"
        return text, width

    def _create_part_select(self, bounds: Range, element_count: int, context: Context) -> str:
        random, position_count = self.random, bounds.size - element_count + 1
        random_value = random.random()
        if random_value < 0.3:
            return f"[{self._create_index(bounds.low, position_count, context)} +: {element_count}]"
        if random_value < 0.6:
            if bounds.left < bounds.right:
                # Icarus misevaluates a constant `-:` select partly below an ascending range.
                context = context._replace(is_known=True)
            index = self._create_index(bounds.low + element_count - 1, position_count, context)
            return f"[{index} -: {element_count}]"
        return self._create_range_select(bounds, element_count, context.is_known)

    def _create_range_select(self, bounds: Range, element_count: int, is_in_range: bool) -> str:
        random = self.random
        low = bounds.low + random.randint(0, bounds.size - element_count)
        if not is_in_range and random.random() < 0.3:
            low += random.randint(1 - element_count, element_count - 1)
        high = low + element_count - 1
        return str(Range(low, high) if bounds.left < bounds.right else Range(high, low))

    def _create_index(self, min_index: int, index_count: int, context: Context) -> str:
        """Return an x-free index. If `context.is_known`, 0 <= index - `min_index` < `index_count`."""
        random = self.random
        if context.depth < 0 or random.random() < 0.45:
            return str(min_index + random.randrange(index_count))
        bit_count = index_count.bit_length()
        operand = self.create_expression(Context(bit_count + 1, random.choice((-1, -1, 1)), True, True))
        if not context.is_known and random.random() < 0.6:
            # Icarus subtracts `min_index` from an unsigned index at insufficient width.
            return (
                operand
                if min_index == 0 and random.random() < 0.7
                else f"$signed({operand}) + {min_index + index_count // 2}"
            )
        if index_count == 1:
            return str(min_index)
        offset = f"{bit_count - 1}'({operand})"
        # Icarus crashes on a wide index of a two-dimensional array.
        literal_width = (abs(min_index) + index_count - 1).bit_length()
        if min_index < 0:
            return f"$signed({{1'b0, {offset}}}) - {literal_width + 1}'sd{-min_index}"
        if random.random() < 0.3:
            offset = f"{bit_count}'({{{operand}}} % {bit_count}'d{index_count})"
        offset = f"{{{offset}}}"
        return f"{offset} + {literal_width}'d{min_index}" if min_index else offset


def choose_bits(random: Random, width: int) -> int:
    """Bias towards boundary values, which uniform sampling rarely produces at a large `width`."""
    if random.random() < 0.7:
        return random.getrandbits(width)
    sign = 1 << width - 1
    return random.choice((0, 1, 2, 3, -1, -2, sign, sign - 1)) % (1 << width)
