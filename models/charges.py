"""The tokens that one reply was billed for, and their price from the `genai-prices` package."""

from dataclasses import dataclass
from typing import Unpack

from langchain_core.messages import AIMessage

from handrail.base.notes import Details, notes_on, stamp
from handrail.models.providers import PROVIDERS

BILLING_KEYS = ("model", "model_name", "model_provider", "service_tier")
"""The keys of `response_metadata` that a price depends on."""
_SELF_HOSTED = ("local", "ollama")


def emptied(reply: AIMessage, **notes: Unpack[Details]) -> AIMessage:
    """Return what has to be kept of a discarded reply, so that it can be charged."""
    metadata = {key: value for key, value in reply.response_metadata.items() if key in BILLING_KEYS}
    return AIMessage("", usage_metadata=reply.usage_metadata, response_metadata=metadata | stamp("model", **notes))


@dataclass(frozen=True)
class Charge:
    """Stores hold these fields, so none can be renamed without a migration."""

    provider: str | None
    models: list[str]
    """The name that the server reported, and then the one that was asked for."""
    tier: str | None
    reported: bool
    """Whether the server gave any counts."""
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    cache_write_1h_tokens: int
    reasoning_tokens: int

    @classmethod
    def of(cls, reply: AIMessage) -> "Charge":
        metadata, usage = reply.response_metadata, reply.usage_metadata
        details = {**usage.get("input_token_details", {}), **usage.get("output_token_details", {})} if usage else {}

        def count(kind: str) -> int:  # OpenAI's service tiers put their name in front
            return sum(n for name, n in details.items() if name.endswith(kind) and isinstance(n, int))

        provider, _, asked = notes_on(reply).get("model", "").partition(":")
        provider = "local" if notes_on(reply).get("self_hosted") else provider
        by_name = provider in PROVIDERS  # otherwise it is a user's chat model, which may have fallbacks
        served = metadata.get("model_name") or metadata.get("model")
        for_an_hour = count("ephemeral_1h_input_tokens")
        return cls(
            provider=provider if by_name else metadata.get("model_provider"),
            models=[str(name) for name in (served, asked if by_name or not served else None) if name],
            tier=metadata.get("service_tier"),
            reported=bool(usage and (usage["input_tokens"] or usage["output_tokens"])),
            input_tokens=usage["input_tokens"] if usage else 0,
            output_tokens=usage["output_tokens"] if usage else 0,
            cached_tokens=count("cache_read"),
            cache_write_tokens=max(count("cache_creation"), count("ephemeral_5m_input_tokens") + for_an_hour),
            cache_write_1h_tokens=for_an_hour,
            reasoning_tokens=count("reasoning"),
        )

    @property
    def usd(self) -> float | None:
        """The cost at the provider's list price, or None if that or the counts are unknown."""
        if not self.reported or self.provider is None or self.provider in _SELF_HOSTED:
            return None
        from genai_prices import Usage, calc_price  # it takes a moment to load

        context = {"service_tier": self.tier} if self.tier else None
        for model in self.models:
            try:
                usage = Usage(
                    input_tokens=self.input_tokens,
                    output_tokens=self.output_tokens,
                    cache_read_tokens=self.cached_tokens,
                    cache_write_tokens=self.cache_write_tokens,
                    cache_write_1h_tokens=self.cache_write_1h_tokens,
                    output_reasoning_tokens=self.reasoning_tokens,
                )
                price = calc_price(usage, model, provider_id=self.provider, price_context=context)
            except LookupError, ValueError:  # the second: counts that contradict each other
                continue
            return float(price.total_price) or None  # a model can be listed without a price
        return None
