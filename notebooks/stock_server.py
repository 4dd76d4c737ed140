"""A small MCP server for the sixth walkthrough. It knows nothing of Handrail."""

from mcp.server import MCPServer

server = MCPServer("stock", log_level="WARNING")


@server.tool()
def count_stock(product: str) -> str:
    """Say how many of a product are in stock."""
    left = {"cup": 14, "spoon": 120, "kettle": 0}.get(product.lower().removesuffix("s"))
    return f"There is no product called {product}." if left is None else f"{left} in stock."


server.run()
