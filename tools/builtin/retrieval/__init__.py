"""`search_documents` and its index. Start reading at `hybrid_search.py`."""
