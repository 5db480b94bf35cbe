"""Compiled models, their solvers, dosing, and simulation."""
