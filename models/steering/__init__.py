"""Steers a small model through a request one step at a time, on any engine that can follow a JSON schema."""
