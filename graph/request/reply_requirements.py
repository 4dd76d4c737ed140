"""Enforces `tool_choice` and `output` on each reply, since some servers ignore them."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage

from handrail.base.errors import choices
from handrail.base.text import clip
from handrail.graph.config import AgentConfig
from handrail.graph.request.output import OutputTool
from handrail.graph.state import Turn
from handrail.models.charges import BILLING_KEYS
from handrail.models.offer import Offer
from handrail.models.parsing.unclear import is_unclear
from handrail.models.reply import Reply
from handrail.prompts import render

_TOOL_PREFIX = "tool:"
_AFTER_PROSE = "tool or output"
"""The choice after a prose reply where structured output is wanted: the model now has to call some tool."""


def parse_tool_choice(choice: Any, tools: Collection[str]) -> str | None:
    """Validate `tool_choice`, and return its stored form: None, "none", "required" or "tool:NAME"."""
    offer = Offer.of(choice, tools)
    return _TOOL_PREFIX + offer.name if offer.name else None if offer.choice == "auto" else offer.choice


class ReplyRequirements:
    def __init__(self, agent: AgentConfig, turn: Turn) -> None:
        self._agent = agent
        self._turn = turn
        self._choice = turn["choice"]
        _, is_named, name = (self._choice or "").partition(_TOOL_PREFIX)
        self._required_tool = name if is_named else None
        self._must_call = self._choice not in (None, "none", _AFTER_PROSE)
        self.offered: Collection[str] = agent.gate.tools
        """The tools of the request, once they are chosen."""
        self._output = OutputTool(turn["output"]) if turn["output"] else None
        while self._output and self._output.tool in agent.gate.tools:
            self._output = replace(self._output, tool=f"{self._output.tool}_")

    @property
    def allow_prose(self) -> bool:
        """Whether the reply's text could be the answer, and so may be shown as it comes."""
        return not (self._must_call or self._output)

    @property
    def offer(self) -> Offer:
        # After a failure, offer only the tools that may be called, in case the server ignores the choice.
        narrow = bool(self._turn["failures"])
        if self._must_call:
            return Offer("required", self._required_tool, narrow=narrow)
        if not self._output:
            return Offer("none", narrow=narrow) if self._choice else Offer()
        if self._choice == "none" or not self._agent.gate.tools:
            return Offer("required", self._output.tool, self._output.definition, narrow)
        return Offer(
            "required" if self._choice else "auto", None, self._output.definition, narrow and bool(self._choice)
        )

    @property
    def schemas(self) -> Mapping[str, Mapping[str, Any]]:
        output = self._output
        return {**self._agent.schemas, output.tool: output.parameters} if output else self._agent.schemas

    def objection(self, tool: str) -> str | None:
        """Return feedback if this tool must not be called now."""
        if self._choice == "none":
            return render("output/missing", tool=self._output.tool) if self._output else render("choice/none")
        if self._required_tool not in (None, tool):
            return render("choice/other", tool=self._required_tool)
        catalogue = self._agent.catalogue
        if tool not in self._agent.gate.tools and catalogue and (closest := catalogue.similar(tool)):
            return render("feedback/unknown_among_many", name=tool, tools=", ".join(closest))
        return None

    def judge(self, reply: Reply) -> tuple[Reply, str | None]:
        """Return the reply, with a call of the output tool turned into text, and feedback if it is rejected."""
        output = self._output
        answers = [call for call in reply.calls if output and call.name == output.tool]
        others = [call for call in reply.calls if not (output and call.name == output.tool)]
        if others:  # an answer beside them was written without their results
            return replace(reply, calls=others) if answers else reply, None
        # If prose is not allowed, the feedback further down already asks for a call.
        if reply.feedback and not answers and (self.allow_prose or not is_unclear(reply.message)):
            return reply, reply.feedback
        if self._must_call:
            feedback = render("choice/named", tool=self._required_tool) if self._required_tool else None
            return replace(reply, calls=[]), feedback or render("choice/required", tools=choices("", self.offered))
        if not output:
            return reply, None
        if (arguments := answers[-1].arguments if answers else output.arguments_in(reply.text)) is None:
            may_call = self._agent.gate.tools and not self._choice
            return reply, render("output/in_prose" if may_call else "output/missing", tool=output.tool)
        if len({call.arguments for call in answers}) > 1:
            problem = render("output/several", tool=output.tool)
        elif answers and answers[-1].fault:
            problem = render("feedback/unreadable", problem=clip(answers[-1].fault, 200))
        elif reply.cut_off:
            problem = render("feedback/cut_off", tool=output.tool)
        else:
            try:
                arguments, problem = output.validate(arguments), None
            except ValueError as error:
                problem = render("output/invalid", tool=output.tool, problems=clip(str(error), 2000))
        billing = {key: value for key, value in reply.message.response_metadata.items() if key in BILLING_KEYS}
        message = AIMessage(
            arguments, id=reply.message.id, usage_metadata=reply.message.usage_metadata, response_metadata=billing
        )
        return Reply(message, [], reply.cut_off), problem

    def choice_after(self, reply: AIMessage, *, called: bool) -> str | None:
        """Return the next choice. A valid call ends a forced one; after two prose replies, only output is left."""
        if self._must_call:
            search = self._agent.catalogue and not self._required_tool and self._agent.catalogue.search_name
            only_searched = all(call["name"] == search for call in reply.tool_calls)
            return None if called and not only_searched else self._choice
        text = "" if reply.tool_calls else reply.text.strip()
        if self._output and text and not self._output.arguments_in(text):
            return "none" if self._choice else _AFTER_PROSE
        return None if called else self._choice
