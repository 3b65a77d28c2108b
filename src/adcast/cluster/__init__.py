"""Work on a Ray cluster. Ray schedules it, moves its data, and repeats what a dead worker lost."""
