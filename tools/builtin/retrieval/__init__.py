"""`search_documents` and its index. Start reading at `hybrid_search.py`.

A search returns up to five passages of about 600 characters, each with its file and page. Keywords are ranked by
BM25 and by the share of the query that a passage holds. English and German words match in their regular forms and in
compounds. Other languages match by whole words, and Chinese, Japanese and Korean by pairs of characters. With
embeddings, both scores are scaled to at most 1 and added, so that an exact order number beats a passage that is only
similar. If the embedding model fails, the keywords answer and the result says so.

It skips guarded files, links, `node_modules`, Python environments and folders with a `CACHEDIR.TAG`. The limits are
200,000 files, and 20 million characters in one.

Each search first indexes the files that changed, the smallest first, and begins none after 30 seconds. If more are
left, it says so and the next search continues. No hit comes from an outdated file. Only new passages are embedded. A
changed model is recognised by its vector for a fixed sentence, and the vectors of the last two models are kept. The
index is one SQLite file for each workspace. Processes can share it, and a damaged one is rebuilt.
"""
