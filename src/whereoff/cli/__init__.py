"""Arguments and the terminal summary."""
