"""Simulated examples with planted faults."""
