"""Tests, their family-wise adjustment, findings and verdicts."""
