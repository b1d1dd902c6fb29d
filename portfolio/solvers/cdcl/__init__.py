"""A CDCL solver optimised for many small incremental queries on one circuit."""
