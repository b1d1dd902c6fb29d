"""Escaping of terminal output, and diagnostics on standard error."""

import sys

VERDICTS = {"sat": "SATISFIABLE", "unsat": "UNSATISFIABLE"}
LITERALS_PER_LINE = 10


def escape_text(text: str) -> str:
    """Escape non-printable characters, so that `text` cannot move the cursor or inject a line."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def print_diagnostic(level: str, message: str) -> None:
    print(f"portfolio: {level}: {escape_text(message)}", file=sys.stderr)
