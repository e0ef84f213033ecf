"""What the machine gives a computation: memory, threads and locks, and the switch for accuracy warnings."""
