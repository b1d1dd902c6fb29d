"""Differential testing of the SystemVerilog front end on random modules."""
