"""What the graph needs on a server, inside a parent graph, or under another checkpointer."""
