"""What the caller demands of a turn's replies, `tool_choice` and `output`, whatever the server makes of them."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage

from handrail.base.errors import choices
from handrail.base.text import clip
from handrail.graph.config import AgentConfig
from handrail.graph.request.output import OutputTool
from handrail.graph.state import Turn
from handrail.models.offer import Offer
from handrail.models.parsing.unclear import is_unclear
from handrail.models.reply import Reply
from handrail.prompts import render

_NAMED = "tool:"
_AFTER_PROSE = "tool or output"
"""The choice after prose where an object is wanted. The prose may have been an answer, or only an intent."""


def parse_tool_choice(given: Any, tools: Collection[str]) -> str | None:
    """`tool_choice` as a turn keeps it: None, "none", "required" or "tool:NAME"."""
    offer = Offer.of(given, tools)
    return _NAMED + offer.name if offer.name else None if offer.choice == "auto" else offer.choice


class ReplyRequirements:
    def __init__(self, agent: AgentConfig, turn: Turn) -> None:
        self._agent = agent
        self._turn = turn
        self._choice = turn["choice"]
        self._named = self._choice.removeprefix(_NAMED) if self._choice and self._choice.startswith(_NAMED) else None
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
        # After a failure, a server that ignores the choice is left less room.
        narrow = bool(self._turn["failures"])
        if self._must_call:
            return Offer("required", self._named, narrow=narrow)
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
        """Why a call to this tool is not to run now."""
        if self._choice == "none":
            return render("output/missing", tool=self._output.tool) if self._output else render("choice/none")
        if self._named not in (None, tool):
            return render("choice/other", tool=self._named)
        if (
            tool not in self._agent.gate.tools
            and self._agent.catalogue
            and (closest := self._agent.catalogue.like(tool))
        ):
            return render("feedback/unknown_among_many", name=tool, tools=", ".join(closest))
        return None

    def judge(self, reply: Reply) -> tuple[Reply, str | None]:
        """The reply with any call of the output's tool turned into text, and feedback if it will not do."""
        output = self._output
        given = [call for call in reply.calls if output and call.name == output.tool]
        others = [call for call in reply.calls if not (output and call.name == output.tool)]
        if others:  # an answer beside them was written without their results
            return replace(reply, calls=others) if given else reply, None
        # Where prose cannot be the answer, the demand itself asks for the call.
        if reply.feedback and not given and (self.allow_prose or not is_unclear(reply.message)):
            return reply, reply.feedback
        if self._must_call:
            demand = render("choice/named", tool=self._named) if self._named else None
            return replace(reply, calls=[]), demand or render("choice/required", tools=choices("", self.offered))
        if not output:
            return reply, None
        if (arguments := given[-1].arguments if given else output.in_text(reply.text)) is None:
            may_call = self._agent.gate.tools and not self._choice
            return reply, render("output/in_prose" if may_call else "output/missing", tool=output.tool)
        if len({call.arguments for call in given}) > 1:
            return _saying(reply, arguments), render("output/several", tool=output.tool)
        if given and given[-1].fault:
            return _saying(reply, arguments), render("feedback/unreadable", problem=clip(given[-1].fault, 200))
        if reply.cut_off:
            return _saying(reply, arguments), render("feedback/cut_off", tool=output.tool)
        try:
            return _saying(reply, output.checked(arguments)), None
        except ValueError as error:
            problems = clip(str(error), 2000)
            return _saying(reply, arguments), render("output/invalid", tool=output.tool, problems=problems)

    def choice_after(self, reply: AIMessage, *, called: bool) -> str | None:
        """A forced choice ends with the first valid call. A model that twice turns to prose is done with tools."""
        if self._must_call:
            search = self._agent.catalogue and not self._named and self._agent.catalogue.search_name
            only_searched = all(call["name"] == search for call in reply.tool_calls)
            return None if called and not only_searched else self._choice
        in_prose = self._output and not reply.tool_calls and reply.text.strip() and not self._output.in_text(reply.text)
        if in_prose:
            return "none" if self._choice else _AFTER_PROSE
        return None if called else self._choice


def _saying(reply: Reply, text: str) -> Reply:
    message = AIMessage(text, id=reply.message.id, usage_metadata=reply.message.usage_metadata)
    return Reply(message, [], reply.cut_off)
