"""What the gate does before a user's graph asks its model."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.runnables import RunnableConfig

from handrail.base.langgraph_loop import GraphRun
from handrail.gate.adapters.context import host_context
from handrail.gate.config import GateConfig
from handrail.gate.context import GateContext
from handrail.gate.messages import with_results
from handrail.gate.planning import close_left_behind
from handrail.gate.taint.exposure import record_exposure
from handrail.store.calls import CallRecord


def history_for_model(
    gate: GateConfig, config: RunnableConfig, state: Any, kept: Sequence[AnyMessage], sent: Sequence[AnyMessage]
) -> list[AnyMessage]:
    """Close the calls that a new message or a replay leaves behind, and return `sent` with a result for each call.

    `kept` are the state's messages. A middleware may have chosen others to be `sent` to the model.
    """
    context = cache(partial(host_context, gate, config, state, kept, None, None))
    run = GraphRun.of(config)
    if sent and (sent[-1].type != "tool" or (run and run.is_replay)):
        record_exposure(context(), from_calls=False)
        with gate.store.transaction(context().thread):
            close_left_behind(context())
    return with_results(sent, partial(_untold, context))


def _untold(context: Callable[[], GateContext], reply: AIMessage, ids: list[str]) -> Mapping[str, CallRecord]:
    """Return the records of those calls whose results the gate has never passed on.

    Any other result without our notes is a middleware's version of ours, or its answer to a call that needed no person.
    """
    call_ids = dict(zip(context().record_ids(reply), (str(call["id"]) for call in reply.tool_calls), strict=True))
    found = context().store.calls.get(context().thread, [id for id, call_id in call_ids.items() if call_id in ids])
    return {call_ids[id]: call for id, call in found.items() if not call.told_in and (call.approval or call.started)}
