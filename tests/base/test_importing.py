import gc
import sys

import pytest

from handrail.base.importing import imported


@pytest.mark.parametrize("enabled", [True, False])
@pytest.mark.parametrize("code", ["import gc; seen = gc.isenabled()", "raise ImportError"])
def test_the_collector_is_left_as_it_was_found(tmp_path, monkeypatch, enabled, code):
    (tmp_path / "big_library.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    frozen = gc.get_freeze_count()
    (gc.enable if enabled else gc.disable)()
    try:
        if "raise" in code:
            with pytest.raises(ImportError):
                imported("big_library")
        else:
            assert imported("big_library").seen is False
        assert (gc.isenabled(), gc.get_freeze_count()) == (enabled, frozen)
    finally:
        gc.enable()
        sys.modules.pop("big_library", None)
