"""Text for the standard output, whose encoding on Windows is often a code page."""

import sys


def encodable(text: str) -> str:
    """The encoding may lack the report's bars, or a letter of the source or of a path."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "replace").decode(encoding)
