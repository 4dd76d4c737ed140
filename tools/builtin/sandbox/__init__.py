"""Runs a model's Python in Monty, an interpreter that can reach nothing but what its host hands it."""
