"""What the profiler and its backends agree on. Nothing here imports NumPy: it is on the path of `%load_ext`."""
