"""Which handoff: a list of comparisons, in chain order."""
