"""Encodes a constraint circuit, whose output is true on legal inputs, as a counting or sampling problem."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from portfolio.checks.frames import open_cone_solver
from portfolio.formats import InputError
from portfolio.problems import Circuit, Counting, Design
from portfolio.problems.circuit import FALSE, AigLiterals, Bits, as_literals, make_literals, map_literals
from portfolio.problems.ports import filter_visible_ports, group_ports
from portfolio.transforms.builder import Builder
from portfolio.transforms.cone import extract_cone, hash_structurally


class Stimulus:
    def __init__(self, design: Design, params: Mapping[str, Any]) -> None:
        ports = filter_visible_ports(group_ports(design, "i"))
        indices = make_literals([index for bits in ports.values() for index in bits])
        circuit, images = hash_structurally(design.circuit)
        constraint_literals = map_literals(
            images, np.append(design.constraints, _find_legality_literal(design, params["output"]))
        )
        cone = extract_cone(circuit, constraint_literals)
        if len(cone.latches):
            raise InputError(
                f"the constraint must be combinational, "
                f"but depends on latch {design.get_name('l', cone.latches[0])}"
            )
        if _depends_on_undefined(
            cone.circuit, map_literals(cone.images, constraint_literals), ~np.isin(cone.inputs, indices)
        ):
            raise InputError("the constraint depends on an undefined value, such as an x or an undriven wire")
        builder = Builder(len(indices))
        inputs = np.zeros(circuit.inputs, np.int32)
        inputs[indices] = builder.inputs
        constraint_literals = map_literals(
            builder.instantiate_circuit(cone.circuit, inputs[cone.inputs]),
            map_literals(cone.images, constraint_literals),
        )
        variables = as_literals(inputs)
        self.ports = {name: variables[bits].tolist() for name, bits in ports.items()}
        units = as_literals(constraint_literals).reshape(-1, 1).tolist()
        for name, value in params["pins"].items():
            units += self.encode_pin(name, int(value, 16))
        formula = builder.build_circuit().to_cnf().with_clauses(units)
        self.problem = Counting(formula, as_literals(builder.inputs).tolist())

    def get_port_variables(self, name: str) -> list[int]:
        if name not in self.ports:
            raise InputError(f"{name} is not one of the design's inputs: {', '.join([*self.ports][:20])}")
        return list(self.ports[name])

    def encode_pin(self, name: str, value: int) -> list[list[int]]:
        """Return unit clauses that fix port `name` to `value`, in two's complement if negative."""
        variables = self.get_port_variables(name)
        if not -(1 << len(variables) - 1) <= value < 1 << len(variables):
            raise InputError(f"{value:#x} does not fit in the {len(variables)} bits of {name}")
        return [[variable if value >> bit & 1 else -variable] for bit, variable in enumerate(variables)]


def _depends_on_undefined(circuit: Circuit, required: AigLiterals, undefined: Bits) -> bool:
    """Return whether the `undefined` inputs can affect the conjunction of `required`. They may be masked."""
    if not undefined.any():
        return False
    builder = Builder(circuit.inputs)
    legality_literals = [
        builder.reduce_and(map_literals(builder.instantiate_circuit(circuit, inputs), required))
        for inputs in (builder.inputs, np.where(undefined, FALSE, builder.inputs))
    ]
    xor_literal = builder.add_xor(*legality_literals)
    miter, images = hash_structurally(builder.build_circuit())
    with open_cone_solver(miter, xor_literal := map_literals(images, xor_literal)) as (solver, images):
        return bool(solver.solve(as_literals(map_literals(images, xor_literal)).tolist()))


def _find_legality_literal(design: Design, name: str | None) -> np.int32:
    outputs = filter_visible_ports(group_ports(design, "o"))
    names = ", ".join([*outputs][:20]) or "(no outputs)"
    if name is None and len(outputs) != 1:
        raise InputError(f"--output is required to select the constraint output, one of: {names}")
    indices = outputs.get(name or next(iter(outputs)))
    if indices is None:
        raise InputError(f"{name} is not one of the design's outputs: {names}")
    if len(indices) != 1:
        raise InputError(f"the constraint output must have 1 bit, got {len(indices)}")
    return np.int32(design.outputs[indices[0]])
