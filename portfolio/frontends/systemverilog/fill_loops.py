"""Runs a long loop that fills a memory with constants, many times as fast as unrolling it.

One iteration is lowered with a symbolic counter, and the word-level simulator then runs all of them.
"""

from itertools import repeat

from pyslang import ast

from portfolio.frontends.systemverilog.assignments import AssignmentLowering
from portfolio.frontends.systemverilog.export import NodeTable
from portfolio.frontends.systemverilog.netlist import COMBINATIONAL, StateVariable, Variable
from portfolio.wordlevel.operators import CONST, join_bits
from portfolio.wordlevel.simulation import simulate_system
from portfolio.wordlevel.system import TransitionSystem
from portfolio.wordlevel.terms import Term, const, extract, get_runs, sort_topologically, splice_bits


def finish_fill_loop(lowering: AssignmentLowering, loop: ast.ForLoopStatement, max_iterations: int) -> None:
    """Run the remaining iterations of `for (...; ...; step) memory[index] = value`, or else do nothing."""
    body, step_expressions, store = loop.body, loop.steps, lowering.store
    while type(body) is ast.BlockStatement:
        body = body.body
    if (
        lowering.process.kind is COMBINATIONAL
        or type(body) is not ast.ExpressionStatement
        or loop.stopExpr is None
    ):
        return
    assignment = body.expr
    if (
        len(step_expressions) != 1
        or type(assignment) is not ast.AssignmentExpression
        or assignment.isCompound
    ):
        return
    loop_variable = (
        step_expressions[0].left
        if type(step_expressions[0]) is ast.AssignmentExpression
        else getattr(step_expressions[0], "operand", step_expressions[0])
    )
    if (
        type(loop_variable) is not ast.NamedValueExpression
        or type(assignment.left) is not ast.ElementSelectExpression
    ):
        return
    if _count_side_effects(loop.stopExpr, assignment, step_expressions[0]) != 2:
        return
    counter = lowering.blocking.get(lowering.get_variable(loop_variable.symbol))
    if counter is None or (start := store.read_bits(counter, 0, counter.variable.width)).op is not CONST:
        return

    state, trail_mark = StateVariable(start.width, start.value, (1 << start.width) - 1), len(store.trail)
    store.write_bits(counter, 0, state.term)
    condition, data = (
        lowering.evaluate_condition(loop.stopExpr),
        lowering.evaluate_expression(assignment.right),
    )
    memory, offset, width, selects = lowering.get_reference(assignment.left)
    lowering.evaluate_expression(step_expressions[0])
    state.next = store.read_bits(counter, 0, start.width)
    store.undo_writes(trail_mark)
    if not (isinstance(memory, Variable) and len(selects) == 1 and selects[0].unit == data.width):
        return
    roots = [state.term, condition, selects[0].is_valid, selects[0].position, data]
    leaves = {
        term for term in sort_topologically([*roots, state.next]) if not term.args and term.op is not CONST
    }
    # The memory itself must not be read, since the simulation does not model the loop's writes.
    if (
        leaves != {state.term}
        or _count_references(memory, lowering, loop.stopExpr, assignment, step_expressions[0]) != 1
    ):
        return
    if outcome := _simulate_loop(roots, width // data.width, max_iterations):
        final_count, words, mask = outcome
        target = lowering.get_target(memory, assignment.isNonBlocking)
        value = store.read_bits(target, 0, memory.width)
        for first_word, run_length in get_runs(mask):
            target.ranges.add((offset + first_word * data.width, run_length * data.width))
            value = splice_bits(
                value,
                offset + first_word * data.width,
                extract(words, first_word * data.width, run_length * data.width),
            )
        store.write_bits(target, 0, value)
        store.write_bits(counter, 0, const(final_count, start.width))


def _simulate_loop(roots: list[Term], word_count: int, max_iterations: int) -> tuple[int, Term, int] | None:
    """Return the counter's last value, the words, and the mask of those that are written."""
    table = NodeTable(lambda term: term)
    table.add_cone(roots)
    counter, condition, is_valid, position, data = (table.indices[term] for term in roots)
    system = TransitionSystem(table.nodes, table.list_states(), [], [], {})
    words, written_flags, width = [0] * word_count, [0] * word_count, roots[-1].width
    for values in simulate_system(system, {}, repeat({}, max_iterations)):
        if not values[condition]:
            contents = const(join_bits(words, [width] * word_count), width * word_count)
            return values[counter], contents, join_bits(written_flags, [1] * word_count)
        if values[is_valid]:
            words[values[position]], written_flags[values[position]] = values[data], 1
    return None


def _count_side_effects(*expressions: ast.Expression) -> int:
    nodes: list[ast.Expression] = []
    kinds = ast.ExpressionKind
    for expression in expressions:
        expression.visit(
            lookup_table=dict.fromkeys((kinds.Call, kinds.Assignment, kinds.UnaryOp), nodes.append)
        )
    return sum(type(node) is not ast.UnaryExpression or node.op.name.endswith("crement") for node in nodes)


def _count_references(variable: Variable, lowering: AssignmentLowering, *expressions: ast.Expression) -> int:
    nodes: list[ast.Expression] = []
    kinds = ast.ExpressionKind
    for expression in expressions:
        expression.visit(
            lookup_table=dict.fromkeys((kinds.NamedValue, kinds.HierarchicalValue), nodes.append)
        )
    return sum(lowering.get_reference(node).source is variable for node in nodes)
