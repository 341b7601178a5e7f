"""What the GPUs did, and where they and the host waited for each other."""
