"""The agent as a LangGraph graph. Start reading at `wiring`."""
