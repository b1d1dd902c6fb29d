"""Readers that turn source code and projects into word-level transition systems, on the client's side."""
