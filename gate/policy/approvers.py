"""Who may decide a call whose tool declares `approvers`, and how many of them have to say yes."""

import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from handrail.base.errors import InvalidDecision, SetupError, choices
from handrail.base.secrets import describe
from handrail.store import Store
from handrail.store.approvals import Approval
from handrail.tools.definition.controls import Approvers
from handrail.tools.definition.tool import AnyTool

Roles = Mapping[str, Collection[str]] | Callable[[str], Collection[str] | None]
"""The names in each role, or a function that returns the roles of a name."""
_MAX_NAMED = 20


def check_roles(roles: Roles | None, tools: Iterable[AnyTool]) -> None:
    """Raise `SetupError` for `roles` of another form, or without a role that a tool needs."""
    if roles is None or callable(roles):
        return
    if not isinstance(roles, Mapping) or not all(map(_is_names, roles.values())):
        raise SetupError('roles takes lists of names, as in {"finance": ["ann", "bob"]}, or a function of a name.')
    for tool in tools:
        if isinstance(tool.approvers, Approvers) and (role := tool.approvers.role) not in roles:
            raise SetupError(f"{tool.name} needs the role {role!r}. roles has: {choices(role, roles)}.")


def requesters_of(store: Store, thread: str, user: str | None) -> list[str]:
    """Return the thread's user; or without one, the logins that have sent it a message from the command line."""
    return [user] if user else sorted(store.marks.notes(thread, "requester", None))


def who_may_approve(roles: Roles | None, role: str, needed: int, requesters: Sequence[str]) -> str:
    """Return the sentence for the question."""
    people = "one person" if needed == 1 else f"{needed} different people"
    sentence = f"It needs approval from {people} in {role}" + (
        f", other than {' and '.join(requesters)}" if requesters else ""
    )
    members = roles.get(role, ()) if isinstance(roles, Mapping) else None
    names = None if members is None else sorted(name for name in members if not is_among(name, requesters))
    if names is None or len(names) > _MAX_NAMED:
        return f"{sentence}."
    if len(names) < needed:
        return f"{sentence}, but that role has {'only ' + ', '.join(names) if names else 'nobody'} for it."
    return f"{sentence}: {', '.join(names)}."


def check_decider(
    store: Store,
    approval: Approval,
    by: str | None,
    roles: Roles | None,
    token_roles: Collection[str] | None,
    *,
    rejects: bool,
) -> None:
    """Raise `InvalidDecision` unless this person may decide. Whoever asked for the call may only take it back.

    `token_roles` are those that a server has authenticated, and replace `roles`.
    """
    if not (role := approval.role):
        return
    stays = f"Approval {approval.id} stays open."
    if not (by and by.strip()):
        raise InvalidDecision(f"Only people in {role} decide this {approval.tool} call. Name one with `by`. {stays}")
    if is_among(by, requesters_of(store, approval.thread, approval.user)):
        if rejects:
            return
        raise InvalidDecision(f"{by} asked for this {approval.tool} call, so someone else has to decide it. {stays}")
    if token_roles is None and roles is None:
        raise InvalidDecision(
            f"Only people in {role} decide this {approval.tool} call, and no roles are known here. "
            f"Decide it through the Agent or Gate that has `roles` (on the command line, with -a). {stays}"
        )
    if role not in (_roles_of(by, roles or {}) if token_roles is None else token_roles):
        raise InvalidDecision(f"{by} is not in {role}, and so cannot decide this {approval.tool} call. {stays}")


def has_approved(approval: Approval, by: str | None) -> bool:
    return is_among(by, approval.approved_by)


def is_among(name: str | None, names: Iterable[str]) -> bool:
    return any(is_same(each, name) for each in names)


def is_same(name: str, other: str | None) -> bool:
    """Two spellings count as one person. That can only ask for more people, never for fewer."""
    return other is not None and len({unicodedata.normalize("NFKC", n).strip().casefold() for n in (name, other)}) == 1


def _roles_of(name: str, roles: Roles) -> Collection[str]:
    if isinstance(roles, Mapping):
        return [role for role, names in roles.items() if name in names]
    try:
        found = roles(name)
    except Exception as error:
        raise InvalidDecision(f"The roles of {name} could not be looked up: {describe(error)}") from error
    if found is not None and not _is_names(found):
        raise InvalidDecision(f"roles returned {found!r:.60} for {name}. It has to return a list of roles.")
    return found or ()


def _is_names(value: object) -> bool:
    """Not text, in which `in` would find any part of a name."""
    return isinstance(value, Collection) and not isinstance(value, str | bytes)
