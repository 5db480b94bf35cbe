"""A trial: its design, its conduct, and its simulation."""
