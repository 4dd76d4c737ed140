"""What `handrail.tools.mcp` needs to describe, reach and call an MCP server."""
