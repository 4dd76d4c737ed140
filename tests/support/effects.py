from handrail.tools import Context, Effect, Tool


def effect(tool: Tool, **arguments) -> Effect:
    """What the graph learns about a call before it asks."""
    tool = tool.ready()
    return tool.effect.bind(tool.arguments.validate(arguments).values, Context(), tool.settings)()
