"""Observed values, their predictive distribution, and the residuals between them."""
