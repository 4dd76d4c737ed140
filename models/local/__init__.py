"""The embedded model. Start reading at `chat.py`; `choosing.py`, `calling.py` and `prompt.py` steer the model."""

from handrail.models.local.chat import DEFAULT, ChatLocal

__all__ = ["DEFAULT", "ChatLocal"]
