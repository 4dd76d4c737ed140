"""Sending and drafting mail."""
