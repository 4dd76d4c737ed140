"""`local` and `local:REPO_OR_FOLDER`."""

from handrail.models.local import ChatLocal, default_model, weights
from handrail.models.steering.chat import profile


def needs_download(name: str) -> bool:
    return weights.needs_download(name or default_model())


def connect(name: str, context_window: int | None = None) -> ChatLocal:
    model = name or default_model()
    return ChatLocal(model=model, profile=profile(context_window or weights.context_length(model)))
