"""Errors, seeds, provenance and safe writes."""
