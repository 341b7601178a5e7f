"""Files: our own, and those of other tools."""
