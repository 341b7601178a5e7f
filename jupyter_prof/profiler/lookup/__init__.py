"""Finds the user's code and its source, from frames, names, objects and paths."""
