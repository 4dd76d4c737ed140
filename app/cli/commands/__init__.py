"""The commands. Each imports LangGraph and providers only when it needs them."""
