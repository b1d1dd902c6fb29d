"""DPLL without clause learning: the solver of `satz`, and components shared with other engines."""
