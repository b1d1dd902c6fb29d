"""A minimal DIMACS parser for the output checkers and reference solvers, independent of `portfolio`."""

import re
from fractions import Fraction
from typing import NamedTuple


class Instance(NamedTuple):
    variable_count: int
    clauses: list[list[int]]
    projection: list[int]
    weights: dict[int, Fraction]


def read_instance(data: bytes) -> Instance:
    text = data.decode(errors="replace")
    variable_count = int(re.findall(r"^p +cnf +(\d+)", text, re.MULTILINE)[0])
    body = " ".join(re.sub(r"[cpw].*", "", text).split())
    clauses = [[*map(int, clause.split())] for clause in re.split(r"(?<!\d)0", body)[:-1]]
    projection_lines = re.findall(r"^c +(?:ind|p +show) +([\d ]*)", text, re.MULTILINE)
    projection = (
        sorted({*map(int, " ".join(projection_lines).split())} - {0})
        if projection_lines
        else [*range(1, variable_count + 1)]
    )
    weight_lines = re.findall(r"^c +p +weight +(\S+) +(\S+)", text, re.MULTILINE)
    weights = {int(literal): Fraction(weight) for literal, weight in weight_lines}
    if cachet_lines := re.findall(r"^w\s+(\S+)\s+(\S+)", text, re.MULTILINE):
        probabilities = dict.fromkeys(projection, Fraction(1, 2)) | {
            int(variable): Fraction(probability) for variable, probability in cachet_lines
        }
        for variable, probability in probabilities.items():
            weights |= {} if probability == -1 else {variable: probability, -variable: 1 - probability}
    return Instance(variable_count, clauses, projection, weights)
