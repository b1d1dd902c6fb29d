"""Random modules with their stimulus. A seed determines both."""

from itertools import count
from random import Random
from typing import NamedTuple

from benchmarks.random_modules.expressions import Context, ExpressionGenerator, Function, choose_bits
from benchmarks.random_modules.profiles import Profile
from benchmarks.random_modules.statements import StatementGenerator, create_block, indent_lines
from benchmarks.random_modules.variables import (
    Range,
    Variable,
    create_array,
    create_packed_variable,
    create_vector,
)

CYCLE_COUNT = 12


class RandomModule(NamedTuple):
    name: str
    text: str
    inputs: dict[str, int]
    """The width of each input except `clk`."""

    outputs: dict[str, int]
    stimulus: list[list[int]]
    """For each cycle, the value of each of `inputs`."""


def generate_module(seed: int, profile: Profile) -> RandomModule:
    return _ModuleGenerator(Random(seed), profile, f"m{seed}").create_module()


class _ModuleGenerator:
    def __init__(self, random: Random, profile: Profile, name: str) -> None:
        self._random, self._profile, self._name, self._names = random, profile, name, count()
        self._readable: list[Variable] = []
        self._observed: list[Variable] = []
        self._functions: list[Function] = []
        self._tasks: list[str] = []
        self._submodules: list[str] = []
        self._declarations: list[str] = []
        self._scope = ExpressionGenerator(random, profile, self._readable, self._functions)

    def create_module(self) -> RandomModule:
        random, body = self._random, []
        inputs = [create_vector(random, self._create_name("a")) for _ in range(random.randint(2, 4))]
        if random.random() < 0.3:
            self._add_parameter()
        if random.random() < 0.2:
            body += self._create_function()
        if random.random() < 0.1:
            body += self._create_task()
        self._readable += inputs
        creators = (
            self._create_continuous_assignment,
            self._create_combinational_block,
            self._create_clocked_block,
            self._create_instance,
            self._create_generate_loop,
        )
        for create_item in random.choices(creators, (8, 4, 4, 1, 1), k=random.randint(1, 3)):
            body += create_item()
        outputs = {
            f"o_{variable.name}": variable.width * len(variable.list_words()) for variable in self._observed
        }
        body += [
            f"assign o_{variable.name} = {{{', '.join(variable.list_words())}}};"
            for variable in self._observed
        ]
        ports = ["input logic clk, rst, rst_n", *(f"input {variable.declaration}" for variable in inputs)]
        ports += [f"output wire [{width - 1}:0] {name}" for name, width in outputs.items()]
        header = f"module {self._name}({', '.join(ports)});"
        lines = [*self._submodules, header, *indent_lines(self._declarations + body), "endmodule", ""]
        stimulus = [
            [int(random.random() < 0.15), int(random.random() > 0.15)]
            + [choose_bits(random, variable.width) for variable in inputs]
            for _ in range(CYCLE_COUNT)
        ]
        widths = {"rst": 1, "rst_n": 1} | {variable.name: variable.width for variable in inputs}
        return RandomModule(self._name, "\n".join(lines), widths, outputs, stimulus)

    def _create_name(self, prefix: str) -> str:
        return f"{prefix}{next(self._names)}"

    def _add_variables(self, *variables: Variable) -> None:
        self._declarations += [f"{variable.declaration};" for variable in variables]
        self._readable += variables
        self._observed += variables

    def _create_targets(self) -> list[Variable]:
        random = self._random
        return [
            (create_array if random.random() < 0.25 else create_packed_variable)(
                random, self._create_name("v")
            )
            for _ in range(random.randint(1, 2))
        ]

    def _add_parameter(self) -> None:
        parameter = create_vector(self._random, self._create_name("P"))
        keyword, value = self._random.choice(("parameter", "localparam")), self._scope.create_value(1)
        self._declarations.append(f"{keyword} {parameter.declaration} = {value};")
        self._readable.append(parameter)

    def _create_subroutine_body(
        self, inputs: list[Variable], result: Variable, is_function: bool
    ) -> list[str]:
        # Only arguments and parameters are read: a continuous assignment is sensitive to nothing else.
        scope = self._scope.extend_scope(*inputs)
        jumps = ("return",) if is_function else ()
        statements = StatementGenerator(
            scope.extend_scope(result), self._names, [result, inputs[0]], jumps=jumps
        )
        return [f"{result.name} = {scope.create_value(result.width)};", *statements.create_statements(1)]

    def _create_function(self) -> list[str]:
        random = self._random
        signature, result, *inputs = (
            create_vector(random, self._create_name(prefix)) for prefix in "ftxx"[: random.randint(3, 4)]
        )
        body = [f"{result.declaration};", *self._create_subroutine_body(inputs, result, True)]
        body.append(random.choice((f"return {result.name};", f"{signature.name} = {result.name};")))
        self._functions.append(Function(signature.name, len(inputs)))
        arguments = ", ".join(f"input {variable.declaration}" for variable in inputs)
        return [
            f"function automatic {signature.declaration}({arguments});",
            *indent_lines(body),
            "endfunction",
        ]

    def _create_task(self) -> list[str]:
        result, *inputs = (create_vector(self._random, self._create_name(prefix)) for prefix in "yxx")
        body = self._create_subroutine_body(inputs, result, False)
        self._tasks.append(name := self._create_name("task"))
        arguments = ", ".join(f"input {variable.declaration}" for variable in inputs)
        return [
            f"task automatic {name}({arguments}, output {result.declaration});",
            *indent_lines(body),
            "endtask",
        ]

    def _create_continuous_assignment(self) -> list[str]:
        variable = create_vector(self._random, self._create_name("w"))
        variable = variable._replace(is_known=not self._profile.has_unknowns or self._random.random() < 0.5)
        value = self._scope.create_value(variable.width, variable.is_known)
        self._add_variables(variable)
        return [f"assign {variable.name} = {value};"]

    def _create_combinational_block(self) -> list[str]:
        targets = self._create_targets()
        lines = []
        for target in targets:
            for word in target.list_words():
                depth = -1 if target.unpacked else self._random.randint(0, 1)
                lines.append(
                    f"{word} = {self._scope.create_expression(Context(max(8, target.width), depth))};"
                )
        self._add_variables(*targets)
        statements = StatementGenerator(self._scope, self._names, targets, tasks=[*self._tasks])
        # In Icarus two combinational blocks that call one task retrigger each other indefinitely.
        self._tasks.clear()
        return create_block("always_comb", lines + statements.create_statements(self._random.randint(1, 2)))

    def _list_constant_writes(self, targets: list[Variable], operator: str) -> list[str]:
        return [
            f"{word} {operator} {self._scope.create_literal(target.width)};"
            for target in targets
            for word in target.list_words()
        ]

    def _create_clocked_block(self) -> list[str]:
        random, registers = self._random, self._create_targets()
        self._add_variables(*registers)
        temporaries = (
            [create_packed_variable(random, self._create_name("t"))] if random.random() < 0.4 else []
        )
        lines = [f"{variable.declaration};" for variable in temporaries]
        lines += [
            f"{variable.name} = {self._scope.create_value(variable.width)};" for variable in temporaries
        ]
        scope = self._scope.extend_scope(*temporaries)
        statements = StatementGenerator(scope, self._names, temporaries, registers, self._tasks)
        lines += statements.create_statements(random.randint(1, 2), 3)
        event, reset = random.choice(
            (("", ""), ("", "rst"), (" or posedge rst", "rst"), (" or negedge rst_n", "!rst_n"))
        )
        if reset:
            # A register that the reset branch does not assign must retain its value.
            writes = self._list_constant_writes(registers[: random.randint(1, 2)], "<=")
            lines = create_block(f"if ({reset})", writes) + create_block("else", lines)
        initial_block = create_block("initial", self._list_constant_writes(registers, "="))
        return initial_block + create_block(f"always @(posedge clk{event})", lines)

    def _create_instance(self) -> list[str]:
        random, name = self._random, self._create_name(f"{self._name}_sub")
        parameter, port_a, port_b, result = (create_vector(random, port) for port in ("P", "a", "b", "y"))
        value = ExpressionGenerator(random, self._profile, [parameter, port_a, port_b]).create_value(
            result.width
        )
        ports = f"input {port_a.declaration}, input {port_b.declaration}, output {result.declaration}"
        self._submodules += [
            f"module {name} #(parameter {parameter.declaration} = 1) ({ports});",
            f"  assign y = {value};",
            "endmodule",
        ]
        override = f"#(.P({self._scope.create_literal(12)})) " if random.random() < 0.7 else ""
        if self._profile.has_port_expressions:
            actual_a, actual_b = (self._scope.create_value(port.width) for port in (port_a, port_b))
        else:
            actual_a = f"{{{self._scope.create_expression(Context(70, 1, is_sized=True))}}}"
            actual_b = random.choice(
                [variable.name for variable in self._readable if variable.is_known and not variable.unpacked]
            )
        self._add_variables(output := create_vector(random, self._create_name("w")))
        return [
            f"{name} {override}{self._create_name('u')}(.a({actual_a}), .b({actual_b}), .y({output.name}));"
        ]

    def _create_generate_loop(self) -> list[str]:
        random, index = self._random, self._create_name("g")
        word_count, width = random.randint(2, 3), random.randint(1, 6)
        constant = Variable(f"{index}_value", "logic [3:0]", (Range(3, 0),))
        scope, name = self._scope.extend_scope(constant), self._create_name("w")
        then_assignment, else_assignment = (
            f"assign {name}[{index} * {width} +: {width}] = {scope.create_value(1)};" for _ in "12"
        )
        body = [
            f"localparam {constant.declaration} = {index} * 5 + 1;",
            *create_block(f"if ({index} == 1)", [then_assignment]),
            *create_block("else", [else_assignment]),
        ]
        bounds = Range(word_count * width - 1, 0)
        self._add_variables(Variable(name, f"wire {bounds}", (bounds,)))
        return create_block(f"for (genvar {index} = 0; {index} < {word_count}; {index}++)", body)
