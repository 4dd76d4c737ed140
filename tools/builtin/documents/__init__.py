"""Turns a file into pages of text: plain text, PDF, Word and Excel."""
