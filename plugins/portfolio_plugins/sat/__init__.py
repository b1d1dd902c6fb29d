"""SAT engines."""
