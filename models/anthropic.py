"""`anthropic:NAME`, through langchain-anthropic."""

import os

from langchain_core.language_models import BaseChatModel

from handrail.base.errors import ModelUnavailable


def connect(name: str) -> BaseChatModel:
    try:
        from langchain_anthropic import ChatAnthropic
    except ImportError:
        raise ModelUnavailable("Anthropic models need Handrail's `anthropic` extra. Install it.") from None
    if not os.environ.get("ANTHROPIC_API_KEY"):
        raise ModelUnavailable(f"anthropic:{name} needs a key. Set ANTHROPIC_API_KEY.")
    return ChatAnthropic(model_name=name, timeout=600, stop=None)
