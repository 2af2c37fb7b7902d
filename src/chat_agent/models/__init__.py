"""Choosing the model, calling it, and cleaning what it says."""
