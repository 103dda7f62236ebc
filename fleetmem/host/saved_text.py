"""Turns a file's bytes into text, whichever Unicode encoding and line ends it was saved with."""

import io
import json


def decoded(content: bytes) -> str:
    """Raises UnicodeError."""
    return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content)).read()
