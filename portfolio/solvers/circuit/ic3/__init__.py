"""IC3 (Bradley), on the CDCL solver in `portfolio.solvers.cdcl`."""
