"""Finds the calls in a reply, in whatever form the model wrote them. `formats.py` lists the forms."""
