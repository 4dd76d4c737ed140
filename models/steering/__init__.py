"""Steers a small model through a reply, on Ollama or embedded. Start reading at `reply.py`, then `calling.py`."""
