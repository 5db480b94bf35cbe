"""The likelihood, the fit, and posterior draws."""
