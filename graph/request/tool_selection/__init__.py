"""Selects the tools for a request when an agent has too many to send them all."""
