"""Detects BTOR2. It is apart from the reader, which a client does not import."""

import re


def is_btor2(header_bytes: bytes) -> bool:
    """A file starts with a comment or a sort."""
    return bool(re.match(rb"(\xef\xbb\xbf)?\s*(;|\d+[ \t]+sort\b)", header_bytes))
