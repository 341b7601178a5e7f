"""Pure functions over a recording."""
