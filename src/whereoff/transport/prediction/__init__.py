"""A species with no data: its parameters, its curves, and the dose for a target."""
