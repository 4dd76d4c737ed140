"""The order in which the rules on asking apply to a call."""

from handrail.base.secrets import describe
from handrail.gate.context import GateContext
from handrail.gate.hooks import call_hook
from handrail.gate.policy.caps import cap_objection
from handrail.gate.policy.outbound import outbound_verdict
from handrail.gate.policy.risk import Question, unwaivable_reasons, why_a_write_asks
from handrail.gate.policy.waivers import Waivers
from handrail.store.calls import CallRecord, Precedents
from handrail.tools.definition.arguments import ValidatedArguments
from handrail.tools.definition.tool import AnyTool, Effect


def apply_rules(
    context: GateContext, tool: AnyTool, call: CallRecord, valid: ValidatedArguments, effect: Effect, before: Precedents
) -> Question | str | None:
    """Return the question for a person; or the name of the waiver that lets the call run; or None if it needs none."""
    # 1. The tool's own rule. A mistake in it asks.
    try:
        ask_if = call_hook(context, tool, tool.ask_if, valid) if tool.ask_if else None
    except Exception as error:
        return Question(f"The ask_if rule of {tool.name} failed, so it asks: {describe(error)}")
    if tool.ask_if and not (isinstance(ask_if, bool) or (isinstance(ask_if, str) and ask_if.strip())):
        return Question(f"The ask_if rule of {tool.name} returned {ask_if!a:.60}, not True or False, so it asks.")

    # 2. Its risk, unless a waiver covers that. Under an approver rule, only the tool's own rule can waive.
    waivers = Waivers(context, tool, call)
    waiver = (None if call.role else waivers.covering()) or ("ask_if" if ask_if is False else None)
    question = None
    if reasons := unwaivable_reasons(tool, call, effect, ask_if, before):
        question = Question(reasons)
    elif call.role and not waiver:
        question = Question("")  # it will say whose approval it needs
    elif call.risk != "read" and not waiver:
        question = Question(why_a_write_asks(tool), offers_always=effect.repeatable and not before.any_rejected)
    elif call.risk != "read" and before.any_rejected:
        question = Question("A call was rejected in this turn, so no waiver holds.")

    # 3. Whether it could carry data out.
    outbound = None
    if tool.outbound:
        outbound = outbound_verdict(context, tool, call, waivers.permissions, rejected=before.any_rejected)
    if isinstance(outbound, Question):
        always = outbound.offers_always and effect.repeatable and (question is None or question.offers_always)
        return Question(f"{question.reason} {outbound.reason}" if question else outbound.reason, always)
    if question or call.risk == "read":
        return question or outbound

    # 4. Whether untrusted text may have chosen the targets of a waived write.
    if objection := waivers.objection():
        return Question(objection.reason, objection.offers_always and effect.repeatable)

    # 5. Whether it fits under its tool's cap.
    return cap_objection(context.gate, tool, call) or waiver
