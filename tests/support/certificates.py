"""Checks a witness circuit against Certifaiger's safety conditions. It shares no code with the product."""

import itertools

from pysat.solvers import Cadical153


class Aiger:
    """A binary AIGER file with no justice or fairness section."""

    def __init__(self, data):
        header, data = data.split(b"\n", 1)
        counts = [*map(int, header.split()[1:]), 0, 0, 0, 0][:9]
        _, self.input_count, latch_count, output_count, gate_count, bad_count, constraint_count, *liveness = (
            counts
        )
        assert (header[:4], liveness) == (b"aig ", [0, 0])
        *lines, data = data.split(b"\n", latch_count + output_count + bad_count + constraint_count)
        rows = iter([*map(int, line.split())] for line in lines)
        self.leaf_count = self.input_count + latch_count
        self.latches = {
            2 * (self.input_count + index + 1): [*next(rows), 0][:2] for index in range(latch_count)
        }
        outputs, bads, self.constraints = (
            [row[0] for row in itertools.islice(rows, count)]
            for count in (output_count, bad_count, constraint_count)
        )
        self.bads, self.gates, stream = bads or outputs, [], iter(data)
        for node in range(self.leaf_count + 1, self.leaf_count + gate_count + 1):
            left = 2 * node - _read_varint(stream)
            self.gates.append((left, left - _read_varint(stream)))
        self.mapping = {}
        for symbol, _, name in (line.partition(" ") for line in bytes(stream).decode().splitlines()):
            if name.startswith("="):
                self.mapping[2 * (int(symbol[1:]) + 1 + self.input_count * (symbol[0] == "l"))] = int(
                    name[1:]
                )


def find_violated_conditions(model_data, witness_data):
    model, witness = Aiger(model_data), Aiger(witness_data)
    assert len(set(witness.mapping.values())) == len(witness.mapping)
    variables = itertools.count(2)
    with Cadical153(bootstrap_with=[[-1]]) as solver:

        def encode_and(literals):
            output = next(variables)
            solver.append_formula([[output, *(-x for x in literals)], *([-output, x] for x in literals)])
            return output

        def encode_equalities(pairs):
            return encode_and([-encode_and(both) for a, b in pairs for both in ([a, -b], [-a, b])])

        def encode_frame(aiger, shared):
            values = [1, -1]
            for node in range(1, aiger.leaf_count + 1):
                values += [leaf := shared.get(2 * node) or next(variables), -leaf]
            for left, right in aiger.gates:
                values += [gate := encode_and([values[left], values[right]]), -gate]
            return values

        def encode_predicates(aiger, frames, shared_latches):
            now, later = frames
            predicates = {}
            for suffix, latches in (("", aiger.latches), ("K", aiger.latches.keys() & shared_latches)):
                predicates[f"R{suffix}"] = encode_equalities(
                    (now[x], now[aiger.latches[x][1]]) for x in latches
                )
                predicates[f"F{suffix}"] = encode_equalities(
                    (later[x], now[aiger.latches[x][0]]) for x in latches
                )
            for time, values in enumerate(frames):
                predicates[f"C{time}"] = encode_and([values[x] for x in aiger.constraints])
                predicates[f"P{time}"] = encode_and([-values[x] for x in aiger.bads])
            return predicates

        witness_frames = [encode_frame(witness, {}) for _ in range(2)]
        model_frames = [
            encode_frame(model, {target: values[source] for source, target in witness.mapping.items()})
            for values in witness_frames
        ]
        w = encode_predicates(witness, witness_frames, witness.mapping.keys())
        m = encode_predicates(model, model_frames, set(witness.mapping.values()))
        implications = {
            "reset": ([m["RK"], m["C0"]], [w["RK"], w["C0"]]),
            "transition": ([m["FK"], m["C0"], m["C1"], w["C0"]], [w["FK"], w["C1"]]),
            "safety": ([m["C0"], w["C0"], w["P0"]], [m["P0"]]),
            "base": ([w["R"], w["C0"]], [w["P0"]]),
            "inductive": ([w["F"], w["C0"], w["C1"], w["P0"]], [w["P1"]]),
        }
        return [
            name
            for name, (premises, conclusions) in implications.items()
            if solver.solve([*premises, -encode_and(conclusions)])
        ]


def _read_varint(stream):
    byte = next(stream)
    return byte if byte < 128 else byte - 128 + (_read_varint(stream) << 7)
