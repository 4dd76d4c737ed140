"""The embedded model. Start reading at `chat.py`; `calling.py` and `prompt.py` hold what makes it reliable."""

from handrail.models.local.chat import DEFAULT, ChatLocal

__all__ = ["DEFAULT", "ChatLocal"]
