"""Model checking and equivalence checking algorithms on AIGs."""
