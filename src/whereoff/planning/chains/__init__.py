"""Simulated chains: from a table of rows, or with every dataset drawn and every stage refitted."""
