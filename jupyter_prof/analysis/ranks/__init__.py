"""Merges runs that were recorded apart."""
