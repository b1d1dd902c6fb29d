"""Word-level model checkers on Bitwuzla."""
