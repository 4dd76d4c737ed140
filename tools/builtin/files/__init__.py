"""Listing, reading, writing and deleting files in the workspace."""
