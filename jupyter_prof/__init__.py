"""A notebook profiler that tells you which line made which step slow."""
