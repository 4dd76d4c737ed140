"""`local` and `local:REPO_OR_FOLDER`."""

from handrail.models.local import DEFAULT, ChatLocal


def connect(name: str) -> ChatLocal:
    return ChatLocal(model=name or DEFAULT)
