"""Read, run and wrap: the public functions and their results."""
