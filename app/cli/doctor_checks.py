"""The checks of `handrail doctor`. Each returns what it found, or raises an error that names the fix."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from functools import partial
from logging.handlers import BufferingHandler
from pathlib import Path

from handrail.agent import Agent
from handrail.base.durations import in_words
from handrail.base.errors import ModelUnavailable, SetupError, ToolError
from handrail.base.secrets import describe
from handrail.base.settings import MEMORY, Settings, default_config
from handrail.cli.lookup import config_of, load_inbox, runner_of, stores
from handrail.models import providers
from handrail.server import tokens
from handrail.tools import calculate, detect_objects, fetch_url, run_python, skills, why_off
from handrail.tools.builtin.calendars.times import Clock
from handrail.tools.builtin.calendars.user_calendar import UserCalendar, needs_calendar
from handrail.tools.builtin.mail.imap import INBOX, ImapServer
from handrail.tools.builtin.mail.message import Mail
from handrail.tools.builtin.mail.search_emails import needs_mailbox
from handrail.tools.builtin.mail.smtp import Server
from handrail.tools.builtin.retrieval import embedders
from handrail.tools.builtin.sandbox.runtime import is_installed
from handrail.tools.builtin.sql.connect import needs_database, open_database
from handrail.tools.builtin.vision import detector
from handrail.tools.builtin.web.download import parse_proxy
from handrail.tools.builtin.web.services import Service
from handrail.tools.definition.source import ToolSource
from handrail.tools.mcp import mcp_servers
from handrail.tools.skills import is_skill


class Skipped(Exception):
    """A check was skipped, which is not a failure."""


def checks(
    model: str | None, agent: str | None, context_window: int | None = None
) -> Iterator[tuple[str, Callable[[], str]]]:
    """Yield each check with its name. All later ones depend on `settings` and `agent`."""
    yield "settings", _settings
    if agent:
        yield "agent", lambda: repr(load_inbox(agent))
    gate = config_of(load_inbox(agent)) if agent else None
    servers = (gate.sources.each if gate.sources else []) if gate else mcp_servers()
    for server in servers:  # they start in parallel, while the other checks run
        server.start()
    own = list(gate.tools.values()) if gate else []

    def settings_of(*tools: str) -> Settings:
        """Return the settings that one of these tools was given in code, or else the global ones."""
        return next((tool.settings for tool in own if tool.name in tools and tool.settings), Settings.load())

    yield "store", partial(_store, agent)
    yield "workspace", partial(_workspace, settings_of("read_file", "write_file", "list_files", "search_documents"))
    yield "python", partial(_python, settings_of("run_python"))
    yield "mail", partial(_mail, settings_of("send_email", "reply_email"))
    yield "mailbox", partial(_mailbox, settings_of("search_emails", "read_email", "reply_email"))
    yield "database", partial(_database, settings_of("query_database", "change_database", "describe_database"))
    yield "calendar", partial(_calendar, settings_of("list_events", "find_free_time", "book_meeting"))
    yield "embeddings", partial(_embeddings, settings_of("search_documents"))
    yield "web", partial(_web, settings_of("fetch_url", "web_search", "get_weather"))
    yield "vision", partial(_vision, settings_of("detect_objects"))
    if file := Settings.load().tokens:
        yield "tokens", lambda: f"{file}. Tokens: {len(tokens.read(file))}."
    yield "skills", partial(_skills, [tool.name for tool in own if is_skill(tool)])
    yield "model", partial(_model, model, agent, context_window)
    yield from (("mcp", partial(_server, server)) for server in servers)


def _settings() -> str:
    settings = Settings.load()
    known = [f"HANDRAIL_{name.upper()}" for name in Settings.model_fields]
    for variable in (name for name in os.environ if name.startswith("HANDRAIL_") and name not in known):
        for intended in get_close_matches(variable, known, n=1, cutoff=0.9):  # others may belong to the user's program
            raise SetupError(f"Nothing reads the variable {variable}. Rename it to {intended}.")
    mcp_servers()  # validates the file of MCP servers
    config_of(Agent(store=MEMORY)).expire_after()
    if settings.timezone:
        Clock.of(settings)
    config = settings.config or default_config()
    return str(config) if config.exists() else f"Variables and defaults. A file would be {config}."


def _store(agent: str | None) -> str:
    store = stores(agent)[0]
    if store.database.location == MEMORY:
        raise Skipped("It is :memory:, so nothing outlasts a command. Set HANDRAIL_STORE to keep threads.")
    with store.leases.hold(f"doctor {os.getpid()}"):  # taking a lease proves that it can be written
        return f"{store.database.location}, with {len(store.approvals.pending())} waiting."


def _workspace(settings: Settings) -> str:
    if not (workspace := settings.workspace):
        raise Skipped("There are no file tools here. Work in a folder, or set HANDRAIL_WORKSPACE.")
    if not workspace.is_dir():
        raise SetupError(f"{workspace} is not a folder. Create it, or set HANDRAIL_WORKSPACE.")
    if not os.access(workspace, os.R_OK | os.X_OK):
        raise SetupError(f"{workspace} cannot be read. Change its permissions, or set HANDRAIL_WORKSPACE.")
    return f"{workspace}{'' if os.access(workspace, os.W_OK) else ', which is read-only'}"


def _python(settings: Settings) -> str:
    if reason := why_off(run_python, settings):
        raise Skipped(reason)
    try:
        version = run_python(
            "import sys\nsys.version.split()[0]", settings=settings.model_copy(update={"workspace": None})
        )
    except ToolError as error:
        raise SetupError(error) from None
    return f"Python {version} runs in a sandbox, {'with' if is_installed('pandas') else 'without'} pandas."


def _mail(settings: Settings) -> str:
    Mail.checked(settings.mail_from, "doctor@localhost", "", "")  # validates the sender's address
    if not settings.smtp_url:
        raise Skipped("Mail is saved as a draft. Set HANDRAIL_SMTP_URL to send it.")
    server = Server.of(settings)
    try:
        server.check()
    except ToolError as error:
        raise SetupError(str(error).removeprefix("Nothing was sent. ")) from None
    return f"{server} answers{', and accepts the login' if server.user else ''}."


def _mailbox(settings: Settings) -> str:
    if missing := needs_mailbox(settings):
        raise Skipped(missing)
    server = ImapServer.of(settings)
    with server.connect() as mailbox:
        return f"{server} accepts the login. Messages in the inbox: {mailbox.open(INBOX).count:,}."


def _database(settings: Settings) -> str:
    if not settings.database_url:
        raise Skipped(needs_database(settings))
    try:
        with open_database(settings) as database:
            return f"{database.name} answers. Tables: {len(database.inspect([]).tables)}."
    except ToolError as error:
        raise _with_setting("HANDRAIL_DATABASE_URL", error) from None


def _calendar(settings: Settings) -> str:
    if missing := needs_calendar(settings):
        raise Skipped(missing)
    now = datetime.now(UTC)
    try:
        calendar = UserCalendar(settings, Clock.of(settings))
        week = calendar.agenda(now, now + timedelta(days=7))
    except ToolError as error:
        raise _with_setting("HANDRAIL_CALENDAR", error) from None
    found = [f"{calendar.backend.name}. Events in the next 7 days: {len(week.events)}."]
    found += [note.strip("[]") for note in week.notes]
    try:
        calendar.backend.check_writable()
    except ToolError as error:
        found.append(str(error))
    return " ".join(found)


def _embeddings(settings: Settings) -> str:
    if settings.embeddings is None:
        raise Skipped("Documents are searched by their words. Set HANDRAIL_EMBEDDINGS to search by meaning too.")
    embedders.check(settings.embeddings)
    name = embedders.name_of(settings.embeddings)
    provider, _, model = name.partition(":")
    fix = {
        "ollama": f"Start Ollama or correct OLLAMA_HOST, and run: ollama pull {model}. It must be an embedding model.",
        "openai": "Check the name in HANDRAIL_EMBEDDINGS, and OPENAI_API_KEY and OPENAI_BASE_URL.",
    }.get(provider, "")
    try:
        vector = embedders.connect(settings.embeddings).embed_query("Does this work?")
    except Exception as error:  # each client has its own exceptions
        raise SetupError(f"{name} failed: {describe(error).rstrip('.')}. {fix}") from None
    if not any(vector):
        raise SetupError(f"{name} gave no usable vector. {fix}")
    return f"{name} answers with {len(vector)} dimensions."


def _web(settings: Settings) -> str:
    """Validate the addresses, without contacting a weather or search service."""
    if problem := why_off(fetch_url, settings):
        raise SetupError(problem)
    names = [name for name in ("search_url", "weather_url", "geocoding_url", "fetch_proxy") if getattr(settings, name)]
    for name in names:
        variable, address = f"HANDRAIL_{name.upper()}", getattr(settings, name).get_secret_value()
        try:
            parse_proxy(address) if name == "fetch_proxy" else Service("The service", variable, address, "").request({})
        except ToolError as error:
            raise _with_setting(variable, error) from None
    raise Skipped(f"{'Your addresses are well-formed' if names else 'It uses public services'}. None was contacted.")


def _vision(settings: Settings) -> str:
    model = settings.vision_model or detector.DEFAULT
    if isinstance(model, str) and Path(model).is_absolute():
        detector.check_folder(Path(model))
    if missing := why_off(detect_objects, settings):
        raise SetupError(missing) if settings.vision_model else Skipped(missing)
    raise Skipped("The detector was not tried: it is loaded on first use.")


def _skills(own: list[str]) -> str:
    """Load the skills, and fail on a broken one, which a run would only warn about."""
    folders, logger, warnings = Settings.load().skills, logging.getLogger("handrail"), BufferingHandler(sys.maxsize)
    if not folders and not own:
        raise Skipped("Set HANDRAIL_SKILLS to folders with a SKILL.md.")
    warnings.addFilter(lambda record: Path(record.pathname).parent.name == "skills")
    logger.addHandler(warnings)
    try:
        names = own or [tool.name for tool in skills(folders)]
    except SetupError as error:
        raise _with_setting("HANDRAIL_SKILLS", error) from None
    finally:
        logger.removeHandler(warnings)
    if warnings.buffer:
        raise SetupError(" ".join([*(record.getMessage() for record in warnings.buffer), "Mend or remove it."]))
    return ", ".join(names) or "None of them is for a model."


def _server(server: ToolSource) -> str:
    tools = server.tools()
    if server.problem or server.notes:
        raise SetupError(server.problem or " ".join(server.notes))
    asking = sum(tool.risk != "read" for tool in tools)
    return f"{server.name} answers. Tools: {len(tools)}, of which {asking} ask first."


def _model(model: str | None, spec: str | None, context_window: int | None) -> str:
    own = load_inbox(spec) if spec and not model else None
    if own and not isinstance(own, Agent):
        raise Skipped("A Gate has no model. Name one with -m to try it.")
    client = runner_of(own).agent.model if isinstance(own, Agent) else None
    chosen = (client.model if client else model or Settings.load().model) or providers.default_model()
    if isinstance(chosen, str) and providers.needs_download(chosen):
        raise Skipped(f"{chosen} was not tried: it is downloaded on first use.")
    window = context_window or (client._context_window if client else Settings.load().context_window)
    agent = Agent(chosen, [calculate], store=MEMORY, max_steps=1, context_window=window)
    with redirect_stdout(sys.stderr):
        run, name = agent.run("Use the tool to work out 1234 * 5678."), runner_of(agent).agent.model.name
    if run.status == "failed":
        raise ModelUnavailable(run.error)
    if not any(call.status == "done" for call in run.calls):
        raise ModelUnavailable(f"{name} answers, but did not call a tool. Choose a model that is trained for tools.")
    is_embedded = isinstance(chosen, str) and providers.split(chosen)[0] == "local"
    if is_embedded and (seconds := Settings.load().keep_alive):
        return f"{name} answers and calls tools. It stays in memory for {in_words(seconds)}, or until: handrail unload"
    return f"{name} answers and calls tools."


def _with_setting(setting: str, error: Exception) -> SetupError:
    """Return the error with the name of the setting to check, unless it has that already."""
    return SetupError(error if setting in str(error) else f"{str(error).rstrip('.')}. Check {setting}.")
