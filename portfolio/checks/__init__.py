"""Verifies results against the original input. The checkers share no solving code with the engines."""
