"""What a tool is, and how `@tool` makes one from a function or a LangChain tool."""
