"""`local` and `local:REPO_OR_FOLDER`."""

from handrail.models.local import DEFAULT, ChatLocal, weights
from handrail.models.steering.chat import profile


def needs_download(name: str) -> bool:
    return weights.needs_download(name or DEFAULT)


def connect(name: str, context_window: int | None = None) -> ChatLocal:
    model = name or DEFAULT
    return ChatLocal(model=model, profile=profile(context_window or weights.context_length(model)))
