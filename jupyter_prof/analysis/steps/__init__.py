"""The steps of a run: which loop makes them, which were recorded, and which are folded into buckets."""
