"""Assigns tasks to workers. A state machine with no socket, clock or storage.

An execution computes the result of one or more identical jobs, and has at least one goal. A race runs
several engines on one goal or on a group of goals. Each engine's attempt runs as tasks on workers.
"""
