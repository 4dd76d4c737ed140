import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from handrail.base.errors import ModelUnavailable
from handrail.models.local.template import ChatTemplate
from handrail.models.steering.engine import Turn

MARKS = ["<|im_end|>", "<|im_start|>"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from([*MARKS, "<", "|im_end|>", "|im_start|>", " ", "\ud800"])).map("".join))
def test_no_text_can_spell_a_special_token(folder, text):
    safe = ChatTemplate.read(folder).defuse(text).encode().decode()
    assert not any(mark in safe for mark in MARKS)


def test_a_model_brings_its_own_template_even_one_without_a_system_turn(folder):
    (folder / "chat_template.jinja").write_text(
        "{% for m in messages %}{% if m.role == 'system' %}{{ raise_exception('no') }}{% endif %}"
        "[{{ m.role }}]{{ m.content }}{% endfor %}[model]"
    )
    prompt = ChatTemplate.read(folder).render([Turn("system", "Be brief."), Turn("user", "Hi")])
    assert prompt == "[user]Be brief.\nHi[model]"


def test_a_template_cannot_reach_python(folder):
    (folder / "chat_template.jinja").write_text("{{ messages.__class__.__mro__ }}")
    with pytest.raises(ModelUnavailable, match="unsafe"):
        ChatTemplate.read(folder).render([Turn("user", "Hi")])


def test_a_base_model_points_to_its_instruct_version(folder):
    (folder / "tokenizer_config.json").write_text("{}")
    with pytest.raises(ModelUnavailable, match="Instruct"):
        ChatTemplate.read(folder)
