"""Reading, answering, sending and drafting mail."""
