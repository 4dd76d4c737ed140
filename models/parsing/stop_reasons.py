"""Reads why a reply ended, under the names that each provider gives to that."""

from langchain_core.messages import AIMessage

from handrail.base.errors import ModelRefused, ModelUnavailable, UnreadableCall
from handrail.base.text import well_formed

_KEYS = ("finish_reason", "stop_reason", "done_reason", "stopReason", "normalized_finish_reason")
_CUT_OFF = {"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded", "model_length"}
_CUT_OFF |= {"abort", "error", "insufficient_system_resource", "server_timeout", "continuation", "too_many_tool_calls"}
_FILTERED = {"content_filter", "content_filtered", "guardrail_intervened", "sensitive"}
_FILTERED |= {"safety", "image_safety", "recitation", "blocklist", "prohibited_content", "spii", "language"}
_FILTERED |= {"image_prohibited_content", "image_recitation", "escalation", "model_armor", "pup_limited_disabled"}
_MALFORMED = {"malformed_function_call", "malformed_tool_use", "malformed_response", "unexpected_tool_call"}


def is_cut_off(message: AIMessage) -> bool:
    """Whether a limit of tokens or a fault of the server ended the reply before the model did.

    OpenAI's Responses say so in their status, whatever the reason.
    """
    return message.response_metadata.get("status") == "incomplete" or not _CUT_OFF.isdisjoint(_reasons(message))


def raise_if_unusable(message: AIMessage) -> None:
    """Raise if the provider says that the reply must be discarded, with whatever calls it holds."""
    reasons = _reasons(message)
    if (words := _refusal(message)) or "refusal" in reasons:
        details = message.response_metadata.get("stop_details") or {}
        category = details.get("category") and f"({details['category']})"
        cause = " ".join(filter(None, [words or details.get("explanation") or str(message.text), category]))
        raise ModelRefused(well_formed(cause) or "It gave no reason")
    blocked = (message.response_metadata.get("prompt_feedback") or {}).get("block_reason")
    if blocked and "unspecified" not in str(blocked).lower():
        raise ModelRefused(f"A content filter blocked the request ({blocked})")
    if not _FILTERED.isdisjoint(reasons):
        raise ModelRefused(f"A content filter stopped the reply ({', '.join(reasons)})")
    if "schema_enforcement_failed" in reasons:
        raise ModelUnavailable(
            "The provider could not hold the reply to a tool's schema (schema_enforcement_failed), so none of its "
            "calls ran. Resume the thread to try again."
        )
    if not _MALFORMED.isdisjoint(reasons):
        raise UnreadableCall(", ".join(reasons))


def _reasons(message: AIMessage) -> list[str]:
    """Gemini's compatible endpoint gives two in one, as in `content_filter: SAFETY`."""
    metadata = message.response_metadata
    given = [*map(metadata.get, _KEYS), (metadata.get("incomplete_details") or {}).get("reason")]
    parts = (part.strip() for reason in given if reason for part in str(reason).lower().split(":"))
    return [part for part in dict.fromkeys(parts) if part != "other"]


def _refusal(message: AIMessage) -> str:
    """Return the model's words of refusal: a field in Chat Completions, and a block in Responses."""
    blocks = message.content if isinstance(message.content, list) else []
    parts = [block.get("refusal") for block in blocks if isinstance(block, dict) and block.get("type") == "refusal"]
    return str(message.additional_kwargs.get("refusal") or " ".join(filter(None, parts)))
