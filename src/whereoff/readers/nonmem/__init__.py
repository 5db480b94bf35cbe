"""NONMEM: control streams, datasets, tables and estimates."""
