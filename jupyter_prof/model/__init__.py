"""What a run leaves behind: typed columns on one clock, and the source text."""
