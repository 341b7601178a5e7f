"""The life cycle of a run, and the markers that report to it."""
