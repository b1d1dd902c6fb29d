"""Conversions from one kind of problem to another."""
