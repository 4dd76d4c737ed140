"""What a model is sent: the history, the choice of tools, `tool_choice` and `output`."""
