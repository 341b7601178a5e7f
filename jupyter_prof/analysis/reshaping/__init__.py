"""Makes a new recording of one or several: narrowed, folded, joined or combined."""
