"""The stages of a chain that are models, and the interfaces that they predict."""
