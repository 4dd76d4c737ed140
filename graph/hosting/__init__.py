"""What the graph needs on a server, inside a parent graph, or under another checkpointer.

An answer without an id is for the approval that is shown. A server may replay an answer after a crash or a double
click, so it is ignored if its run has raised or answered an approval before, or began before this one. Where an
answer led to this approval, the run also has to begin at least a second after it.

LangGraph would hand a parent's last answer to the next interrupt too, so it is erased from the parent's checkpoint.
If the parent's state has `user`, another user's run fails. If the parent drops a write's messages and sends the same
request again, that counts as a replay.
"""
