"""The shipped agent's file tools, with tokens."""

from uuid import uuid4

import pytest

from cluster.api import User, saying, texts
from cluster.rig import rig
from handrail.tools.definition.user_workspaces import user_folder

pytestmark = pytest.mark.cluster


def read(user, path):
    return texts(user.run(uuid4().hex, input=saying(f"read {path}", user="ada")), "tool")[-1]


def test_each_user_has_their_own_workspace_unless_it_is_named_as_shared(tmp_path):
    (tmp_path / "old.txt").write_text("For the team.")
    with rig() as cluster:
        ada, bob, rita = (User(cluster, name) for name in ("ada", "bob", "rita"))
        assert cluster.start(workers=1, HANDRAIL_WORKSPACE=str(tmp_path)), cluster.log()
        thread, id = ada.ask("save walrus")
        rita.post(f"/approvals/{id}", json={"type": "approve"}).raise_for_status()
        ada.settled(thread)
        assert "walrus" in (user_folder(tmp_path, "ada") / "notes.txt").read_text()
        assert ["walrus" in read(user, "notes.txt") for user in (ada, bob, rita)] == [True, False, False]
        assert "team" not in read(bob, "old.txt")
        cluster.stop()

        both = dict.fromkeys(("HANDRAIL_WORKSPACE", "HANDRAIL_SHARED_WORKSPACE"), str(tmp_path))
        assert cluster.start(workers=1, **both), cluster.log()
        assert "team" in read(bob, "old.txt")
