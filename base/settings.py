"""Settings: values given in code, then `HANDRAIL_*` variables, then one TOML file.

Nothing in the working folder is read unless it is named, so that a cloned repository
cannot change what Handrail does.
"""

import json
import os
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Self

import platformdirs
from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationError, field_validator

from handrail.base.durations import seconds_in
from handrail.base.errors import SetupError, choices, problem_in
from handrail.base.secrets import remember_password

MEMORY = ":memory:"
_SQLITE_FILE = re.compile(r"(sqlite(?:\+\w+)?:///)(?!:memory:|file:)([^?]+)(.*)")


def default_config() -> Path:
    return platformdirs.user_config_path("handrail", appauthor=False) / "config.toml"


def data_folder() -> Path:
    return platformdirs.user_data_path("handrail", appauthor=False)


def locate_store(store: str | os.PathLike[str], folder: Path = Path()) -> str:
    """Make a store's path absolute, so that a later change of folder cannot move it."""
    text = os.fspath(store)
    if text == MEMORY or "://" in text:
        remember_password(text)
        return text
    return str((folder / Path(text).expanduser()).absolute())


class Settings(BaseModel):
    """Each field is also the variable `HANDRAIL_<NAME>` and a key of the settings file."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    model: str | None = Field(None, description="The model's name. By default, one of a running Ollama, or `local`.")
    context_window: int | None = Field(None, gt=0, description="The model's context length in tokens.")
    steering: Literal["auto", "on", "off"] = Field(
        "auto", description="`on`, `off`, or by default `auto`, for small models."
    )
    keep_alive: float = Field(300, description="How long the embedded model stays loaded: 90, 2h. By default, 5m.")
    store: str = Field(
        default_factory=lambda: str(data_folder() / "handrail.db"),
        repr=False,
        description="A SQLite file, `:memory:`, or a PostgreSQL URL. By default, `handrail.db` in the data folder.",
    )
    workspace: Path | None = Field(None, description="The file tools' folder. By default, the working folder.")
    smtp_url: SecretStr | None = Field(None, description="The mail server that `send_email` uses.")
    imap_url: SecretStr | None = Field(None, description="The mailbox that `search_emails` and `read_email` read.")
    mail_token_command: SecretStr | None = Field(None, description="A command that prints an OAuth token for mail.")
    mail_from: str | None = Field(None, description="The sender of mail.")
    timezone: str | None = Field(None, description="Your time zone, for `get_time` and the calendar.")
    database_url: SecretStr | None = Field(None, description="The SQLAlchemy URL of the SQL tools' database.")
    calendar: SecretStr | None = Field(None, description="A CalDAV URL, or the path of an `.ics` file.")
    search_url: SecretStr | None = Field(None, description="A SearXNG server for `web_search`.")
    weather_url: SecretStr | None = Field(None, description="An Open-Meteo server for `get_weather`.")
    geocoding_url: SecretStr | None = Field(None, description="The server that finds places for `get_weather`.")
    fetch_allow: tuple[str, ...] = Field((), description="Private hosts and networks that `fetch_url` may reach.")
    fetch_proxy: SecretStr | None = Field(None, description="An HTTP proxy for `fetch_url`.")
    embeddings: Any = Field(
        None, description="For `search_documents`: `ollama:NAME`, `openai:NAME` or an `Embeddings`."
    )
    vision_model: str | Callable[..., Any] | None = Field(
        None, description="The hub name or folder of the model for `detect_objects`, or in code a function of an image."
    )
    mcp_config: Path | None = Field(None, description="A JSON file with `mcpServers`.")
    mcp_servers: dict[str, dict[str, Any]] = Field({}, repr=False, description="MCP servers, as TOML or JSON.")
    skills: tuple[Path, ...] = Field((), description="Folders of skills, separated as in `PATH`.")
    tokens: Path | None = Field(None, description="The server's file of users and token hashes.")
    expire_after: str | float | None = Field(
        None, description="How long an approval is valid: seconds, 15m, 2h or 7d. By default, it never expires."
    )
    config: Path | None = Field(None, description="The settings file.")

    @classmethod
    def load(cls, **given: Any) -> Self:
        """Read the settings now. Keywords that are not None win over variables and the file."""
        variables = {name: os.environ.get(f"HANDRAIL_{name.upper()}") for name in cls.model_fields}
        values = {name: value for name, value in [*variables.items(), *given.items()] if value}
        named = values.pop("config", None)
        config = Path(named).expanduser().absolute() if named else default_config()
        values = _read(config, required=bool(named)) | _with_absolute_paths(values, Path())
        for name in values.keys() - cls.model_fields.keys():
            raise SetupError(f"There is no setting {name!r}. Choose from: {choices(name, cls.model_fields)}.")
        values["workspace"] = values.get("workspace") or _working_folder()
        try:
            return cls.model_validate(values | {"config": config if named else None})
        except ValidationError as error:
            problem = error.errors()[0]
            raise SetupError(f"The setting {problem['loc'][0]} is invalid: {problem_in(problem)}.") from None

    @field_validator("keep_alive", mode="before")
    @classmethod
    def _seconds(cls, duration: Any) -> float:
        return 0 if re.fullmatch(r"0+(\.0+)? ?[smhd]?", str(duration)) else seconds_in(duration, "keep_alive")

    @field_validator("fetch_allow", mode="before")
    @classmethod
    def _split(cls, hosts: Any) -> Any:
        return hosts.replace(",", " ").split() if isinstance(hosts, str) else hosts

    @field_validator("mcp_servers", mode="before")
    @classmethod
    def _parse(cls, servers: Any) -> Any:
        try:
            return json.loads(servers) if isinstance(servers, str) else servers
        except ValueError:
            raise ValueError('write JSON, such as {"time": {"command": "uvx mcp-server-time"}}') from None

    @field_validator(
        "smtp_url", "imap_url", "database_url", "calendar", "search_url", "weather_url", "geocoding_url", "fetch_proxy"
    )
    @classmethod
    def _hide_password(cls, url: SecretStr | None) -> SecretStr | None:
        if url:
            remember_password(url.get_secret_value())
        return url


def _read(config: Path, *, required: bool) -> dict[str, Any]:
    try:
        data = config.read_bytes()
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not required:
            return {}
        raise SetupError(f"The settings file {config} cannot be read: {error.strerror}.") from None
    try:
        values = tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise SetupError(f"The settings file {config} is not UTF-8. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise SetupError(
            f"The settings file {config} is not valid TOML: {error}. "
            "Write text in quotes, and a Windows path in 'single quotes'."
        ) from None
    return _with_absolute_paths({name: value for name, value in values.items() if value != ""}, config.parent)


def _with_absolute_paths(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Make relative paths absolute, starting at `folder`."""
    if isinstance(store := values.get("store"), str | os.PathLike):
        values["store"] = locate_store(store, folder)
    for name in ("workspace", "mcp_config", "tokens"):
        if isinstance(values.get(name), str | os.PathLike):
            values[name] = _path(values[name], folder)
    if isinstance(calendar := values.get("calendar"), str | os.PathLike) and "://" not in str(calendar):
        values["calendar"] = str(_path(calendar, folder))
    if isinstance(model := values.get("vision_model"), str) and model.startswith((".", "~")):
        values["vision_model"] = str(_path(model, folder))
    if isinstance(url := values.get("database_url"), str) and (file := _SQLITE_FILE.fullmatch(url)):
        values["database_url"] = f"{file[1]}{_path(file[2], folder)}{file[3]}"
    if isinstance(skills := values.get("skills"), str | os.PathLike):
        skills = [entry for entry in os.fspath(skills).split(os.pathsep) if entry]
    if isinstance(skills, list | tuple):
        values["skills"] = [_path(entry, folder) if isinstance(entry, str | os.PathLike) else entry for entry in skills]
    return values


def _path(path: str | os.PathLike[str], folder: Path) -> Path:
    return (folder / Path(path).expanduser()).absolute()


def _working_folder() -> Path | None:
    """Return the default workspace. None in the home folder or above it, which would expose too much."""
    folder = Path.cwd()
    return None if folder == folder.parent or Path.home().resolve().is_relative_to(folder) else folder
