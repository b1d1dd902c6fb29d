"""A standalone SAT solver program with SAT Competition output."""

import sys

from pysat.formula import CNF
from pysat.solvers import Solver

with Solver(name="glucose3", bootstrap_with=CNF(from_file=sys.argv[1])) as solver:
    if solver.solve():
        print("c a comment\ns SATISFIABLE")
        for literal in [*solver.get_model(), 0]:
            print("v", literal)
        sys.exit(10)
    print("s UNSATISFIABLE")
    sys.exit(20)
