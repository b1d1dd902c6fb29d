"""Engines for quantified formulas."""
