"""Latin square completion as a constraint problem, with the square recovered from CNF."""
