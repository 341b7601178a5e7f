"""Operator graphs: their parts, their repeats and their tables."""
