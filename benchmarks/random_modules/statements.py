"""Random procedural statements, as lists of lines."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from benchmarks.random_modules.expressions import Context, ExpressionGenerator
from benchmarks.random_modules.variables import Range, Variable

_COMPOUND_OPERATORS = ("+=", "-=", "&=", "|=", "^=")
_SHIFT_OPERATORS = ("<<=", ">>=", "<<<=")
_NARROW_OPERATORS = ("*=", "/=", "%=")


def indent_lines(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def create_block(header: str, lines: Iterable[str]) -> list[str]:
    return [f"{header} begin".lstrip(), *indent_lines(lines), "end"]


@dataclass(frozen=True)
class StatementGenerator:
    expressions: ExpressionGenerator
    names: Iterator[int]
    blocking: Sequence[Variable]
    nonblocking: Sequence[Variable] = ()
    tasks: Sequence[str] = ()
    """Each has two inputs and one output."""

    jumps: Sequence[str] = ()
    """Which of `break`, `continue` and `return` are legal."""

    def create_statements(self, depth: int, max_count: int = 2) -> list[str]:
        statement_count = self.expressions.random.randint(1, max_count)
        return [line for _ in range(statement_count) for line in self._create_statement(depth)]

    def _create_statement(self, depth: int) -> list[str]:
        expressions, random = self.expressions, self.expressions.random
        if self.jumps and random.random() < 0.25:
            jump = random.choice(self.jumps)
            value = f" {expressions.create_value(1)}" if jump == "return" else ""
            return [f"if ({expressions.create_condition()}) {jump}{value};"]
        random_value = random.random()
        if depth == 0 or random_value < 0.5:
            return [self._create_assignment()]
        if random_value < 0.72:
            return self._create_if(depth - 1)
        return self._create_case(depth - 1) if random_value < 0.85 else self._create_loop(depth - 1)

    def _create_assignment(self) -> str:
        expressions, random = self.expressions, self.expressions.random
        variable = random.choice([*self.blocking, *self.nonblocking])
        # An out-of-range write is ignored, so it produces no x.
        context = Context(1 << 10, 0, is_known=not expressions.profile.has_unknowns or random.random() < 0.7)
        target, width = expressions.create_select(variable, context, is_write=True)
        candidates = self.nonblocking if variable in self.nonblocking else self.blocking
        operator, random_value = "<=" if candidates is self.nonblocking else "=", random.random()
        if random_value < 0.1 and (second_variable := random.choice(candidates)) is not variable:
            # Constant indices, since the order in which the two parts are written is unspecified.
            selects = [
                expressions.create_select(operand, Context(70, -1), True)
                for operand in (variable, second_variable)
            ]
            target, width = f"{{{selects[0][0]}, {selects[1][0]}}}", selects[0][1] + selects[1][1]
        elif operator == "=" and context.is_known:
            if random_value > 0.55 and (
                expressions.profile.has_all_compound_assignments or not (variable.unpacked or variable.fields)
            ):
                return self._create_compound_assignment(target, width)
            if random_value > 0.25 and self.tasks:
                inputs = ", ".join(expressions.create_value(1) for _ in range(2))
                return f"{random.choice(self.tasks)}({inputs}, {target});"
        if expressions.profile.has_set_and_stream_operators and random.random() < 0.1:
            stream = f"{width}'({expressions.create_value(width)})"
            return (
                f"{target} {operator} {{{random.choice(('<<', '<< 2', '<< 3', '<< 8', '>>'))} {{{stream}}}}};"
            )
        return f"{target} {operator} {expressions.create_value(width)};"

    def _create_compound_assignment(self, target: str, width: int) -> str:
        expressions, random = self.expressions, self.expressions.random
        random_value, is_unrestricted = random.random(), expressions.profile.has_all_compound_assignments
        if random_value < 0.2:
            return random.choice((f"{target}++;", f"{target}--;", f"++{target};", f"--{target};"))
        if random_value < 0.6:
            return f"{target} {random.choice(_COMPOUND_OPERATORS)} {expressions.create_value(width)};"
        if random_value < 0.8 and width <= 10:
            operator = random.choice(_NARROW_OPERATORS)
            operand = f"({expressions.create_expression(Context(8, 1, is_sized=True))} | 2'sd1)"
        else:
            operator = random.choice(_SHIFT_OPERATORS + ((">>>=",) if is_unrestricted else ()))
            operand = expressions.create_expression(Context(3, 1))
        if not is_unrestricted:
            operand = f"{{{width}'({operand})}}"
        return f"{target} {operator} {operand};"

    def _create_if(self, depth: int) -> list[str]:
        random, lines = self.expressions.random, []
        for keyword in ("if", "else if")[: random.choice((1, 1, 2))]:
            header = f"{keyword} ({self.expressions.create_condition()})"
            lines += create_block(header, self.create_statements(depth))
        return lines + (create_block("else", self.create_statements(depth)) if random.random() < 0.5 else [])

    def _create_case(self, depth: int) -> list[str]:
        expressions, random = self.expressions, self.expressions.random
        keyword, width = random.choice(("case", "casez")), random.randint(1, 4)

        def create_label() -> str:
            if keyword == "casez" and random.random() < 0.8:
                return f"{width}'b{''.join(random.choices('01?', k=width))}"
            if random.random() < 0.2:
                return expressions.create_expression(Context(width, -1))
            return expressions.create_literal(width)

        labels = [
            ", ".join(create_label() for _ in range(random.choice((1, 1, 2))))
            for _ in range(random.randint(1, 3))
        ]
        if random.random() < 0.6:
            labels.insert(random.randint(0, len(labels)), "default")
        case_items = [
            line for label in labels for line in create_block(f"{label}:", self.create_statements(depth, 1))
        ]
        selector = expressions.create_expression(Context(width, random.randint(0, 1)))
        return [f"{keyword} ({selector})", *indent_lines(case_items), "endcase"]

    def _create_loop(self, depth: int) -> list[str]:
        random, name = self.expressions.random, f"i{next(self.names)}"
        iteration_count, kind = (
            random.randint(1, 3),
            random.choice(("for", "for", "while", "repeat", "foreach")),
        )
        counter = Variable(name, "int", (Range(31, 0),))
        scope = self.expressions if kind == "repeat" else self.expressions.extend_scope(counter)
        has_jumps = kind != "repeat" or scope.profile.has_jumps_in_repeat
        jumps = (*self.jumps, "break", "continue") if has_jumps else ()
        body = replace(self, expressions=scope, jumps=jumps).create_statements(depth)
        arrays = [variable for variable in (*self.blocking, *self.nonblocking) if variable.unpacked]
        if kind == "repeat":
            return create_block(f"repeat ({iteration_count})", body)
        if kind == "while":
            loop = create_block(f"while ({name} < {iteration_count})", [f"{name}++;", *body])
            return create_block("", [f"int {name};", f"{name} = 0;", *loop])
        if kind == "foreach" and arrays:
            array = random.choice(arrays)
            indices = [name, f"{name}_inner"][: len(array.unpacked)]
            word = array.name + "".join(f"[{index}]" for index in indices)
            operator = "<=" if array in self.nonblocking else "="
            write = f"{word} {operator} {word} ^ {scope.create_expression(Context(8, 1))};"
            jump = f"if ({scope.create_condition()}) continue;"
            return create_block(f"foreach ({array.name}[{', '.join(indices)}])", [jump, write])
        if random.random() < 0.5:
            return create_block(f"for (int {name} = 0; {name} < {iteration_count}; {name}++)", body)
        return create_block(f"for (int {name} = {iteration_count - 2}; {name} >= -1; {name} -= 1)", body)
