"""Seeded simulations that measure whereoff's error rates, time and memory."""
