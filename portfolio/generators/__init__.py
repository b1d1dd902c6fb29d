"""Seeded formula generators. The same arguments always produce the same formula."""

from portfolio.generators.bounded_degree import generate_bounded_degree
from portfolio.generators.chains import generate_chain
from portfolio.generators.parity import generate_tseitin
from portfolio.generators.permutations import generate_permutations
from portfolio.generators.pigeonhole import generate_pigeonhole_cnf
from portfolio.generators.quasigroup import generate_qcp, generate_qwh
from portfolio.generators.random_ksat import generate_ksat, generate_two_plus_p
from portfolio.generators.shuffle import shuffle_formula
from portfolio.generators.sr import generate_sr

__all__ = [
    "generate_bounded_degree",
    "generate_chain",
    "generate_ksat",
    "generate_permutations",
    "generate_pigeonhole_cnf",
    "generate_qcp",
    "generate_qwh",
    "generate_sr",
    "generate_tseitin",
    "generate_two_plus_p",
    "shuffle_formula",
]
