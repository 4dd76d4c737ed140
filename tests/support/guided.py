"""A guided model on an engine that follows a script, which also says how sure it was."""

import re
import threading

from langchain_core.messages import HumanMessage

from handrail.models.steering import markup
from handrail.models.steering.engine import Piece
from handrail.models.steering.reply import Guided
from handrail.models.steering.template import ChatTemplate
from handrail.models.steering.toolbox import Toolbox

TEMPLATE = ChatTemplate("{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}", [])


def tool(name, required, **types):
    properties = {argument: {"type": kind} for argument, kind in types.items()}
    parameters = {"type": "object", "properties": properties, "required": required}
    return {"type": "function", "function": {"name": name, "description": "A tool.", "parameters": parameters}}


TOOLS = [tool("weather", ["city"], city="string", days="integer"), tool("note", ["text"], text="string")]


def writes(text, doubts=(), rivals=()):
    """`doubts` and `rivals` are by token."""
    tokens = re.findall(r"^ \w+|\w+|}}|\W", text)
    return [Piece(token, doubt=dict(doubts).get(token, 0), rivals=dict(rivals).get(token, {})) for token in tokens]


def drafts(*calls, lead=6, **odds):
    text = f"tool_call>[{', '.join(markup.call(name, args) for name, args in calls)}]</tool_call>"
    return [Piece("<", rivals={"<": 0, "The": lead}), *writes(text, **odds)]


class Engine:
    def __init__(self, script):
        self.script, self.asked = list(script), []

    def generate(self, prompt, bound, max_tokens, abandoned):
        self.asked.append((prompt, bound))
        turn = " Some request.\n" if prompt.endswith("In English:") else self.script.pop(0)
        if isinstance(turn, Exception):
            raise turn
        yield from writes(turn) if isinstance(turn, str) else turn


def reply(messages, *script, tools=TOOLS, must_call=False):
    engine = Engine(script)
    messages = [HumanMessage(messages)] if isinstance(messages, str) else messages
    toolbox = Toolbox(tools, "any" if must_call else None)
    first, *rest = Guided("test", engine, TEMPLATE, drafts=True).reply(messages, toolbox, threading.Event())
    assert engine.script == []
    message = sum(rest, first).message
    return [(call["name"], call["args"]) for call in message.tool_calls] or message.text, engine.asked
