"""Which parameter fails to carry across species: the diagnosis from a model file."""
