"""What the work runs on: compiled kernels, threads, memory, temporary disk and workers."""
