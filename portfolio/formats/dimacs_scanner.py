"""The byte-level loop of the DIMACS reader: literals and comments. The caller parses other tokens."""

import numpy as np
from numpy.typing import NDArray

from portfolio.kernel import kernel
from portfolio.problems import Literals

# The fields of the scanner's state.
LINE, MAX_VARIABLE, CLAUSE_COUNT, PENDING_LENGTH, LAST_LINE = range(5)
STATE_SIZE = 5

_LF, _CR, _TAB, _SPACE, _MINUS, _ZERO, _NINE, _COMMENT = b"\n\r\t -09c"


@kernel
def scan_literals(
    text: NDArray[np.uint8],
    position: int,
    state: NDArray[np.int64],
    literals: Literals,
    variable_limit: int,
    one_clause: bool,
    lines: Literals,
) -> tuple[int, int]:
    """Read literals up to the first other token or the end of `text`, which must end in a line feed.

    Returns the end offset and the number of literals written. `state` holds the line number, the
    maximum variable, the number of terminated clauses, the length of the pending clause and the line
    of its last literal. Unless `lines` is empty, it receives the line number of each literal.
    """
    line, max_variable, clause_count, clause_length = (
        state[LINE],
        state[MAX_VARIABLE],
        state[CLAUSE_COUNT],
        state[PENDING_LENGTH],
    )
    last_line = state[LAST_LINE]
    literal_count = 0
    while position < len(text):
        byte = text[position]
        if byte == _SPACE or _TAB <= byte <= _CR:
            position += 1
            if byte == _LF or (byte == _CR and text[position] != _LF):
                line += 1
        elif byte == _COMMENT:
            while text[position] != _LF and text[position] != _CR:
                position += 1
        else:
            sign_length = 1 if byte == _MINUS else 0
            token_end = position + sign_length
            variable = 0
            while _ZERO <= text[token_end] <= _NINE and variable <= variable_limit:
                variable = 10 * variable + text[token_end] - _ZERO
                token_end += 1
            byte = text[token_end]
            ends_token = (byte == _SPACE) | (_TAB <= byte <= _CR) | (byte == _COMMENT)
            if not ends_token or not sign_length <= variable <= variable_limit:
                break
            position = token_end + 1 if byte == _SPACE else token_end
            literals[literal_count] = variable * (1 - 2 * sign_length)
            if len(lines):
                lines[literal_count] = line
            literal_count += 1
            if variable != 0:
                max_variable = max(max_variable, variable)
                clause_length += 1
                last_line = line
            else:
                clause_count += 1
                clause_length = 0
                if one_clause:
                    break
    state[LINE], state[MAX_VARIABLE], state[CLAUSE_COUNT], state[PENDING_LENGTH] = (
        line,
        max_variable,
        clause_count,
        clause_length,
    )
    state[LAST_LINE] = last_line
    return position, literal_count
