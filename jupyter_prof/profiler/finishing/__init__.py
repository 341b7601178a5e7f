"""From what the engine and the backends recorded to the finished recording, its notes and its files."""
