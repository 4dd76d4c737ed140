"""The embedded model: its weights, and the process that runs them. `handrail.models.steering` steers it."""

from handrail.models.local.chat import DEFAULT, SMALLER, ChatLocal, default_model

__all__ = ["DEFAULT", "SMALLER", "ChatLocal", "default_model"]
