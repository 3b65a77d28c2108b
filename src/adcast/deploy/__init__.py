"""Getting an install ready to run: its kernels, compiled ahead of time."""
