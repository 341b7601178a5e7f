"""What several backends, or a backend and the profiler, have in common."""
