"""Races reasoning engines and returns the first answer that passes its check."""
