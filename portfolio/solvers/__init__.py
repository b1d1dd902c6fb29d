"""Solver bindings and search kernels that several plugin packages share."""
