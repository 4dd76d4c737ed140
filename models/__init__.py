"""Providers, and the reading of a model's reply."""
