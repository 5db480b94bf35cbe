"""Model files: their equations, their parameters, and the library of ready ones."""
