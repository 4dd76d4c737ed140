"""The index behind `search_documents`. `searching.py` tells the whole story."""
