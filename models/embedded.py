"""`local` and `local:REPO_OR_FOLDER`."""

from handrail.models.local import DEFAULT, ChatLocal, weights


def needs_download(name: str) -> bool:
    return weights.needs_download(name or DEFAULT)


def connect(name: str, context_window: int | None = None) -> ChatLocal:
    return ChatLocal(model=name or DEFAULT)
