"""Which species: one comparison per endpoint, split by species."""
