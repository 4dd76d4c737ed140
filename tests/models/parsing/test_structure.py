"""What is a call, whatever the words around it. The replies are model-written and model-labelled."""

import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from handrail import Agent, tool, untrusted
from handrail.base.schema.repair import BESIDE_PROSE
from handrail.models.parsing.read_reply import read_reply
from handrail.testing import ScriptedModel, call
from support.readings import ARGS, HERMES, NUMBERS, OSLO, QWEN, SCHEMAS, SUM, TOOLS, S, W, When, outcomes, read

LINE = f"<tool_call>{W}</tool_call>"
PRETTY = json.dumps(json.loads(W), indent=2)
SHOWN = f"Here is the test's input:\n{W}"

TAGGED = [
    f"I won't be long.\n{HERMES}",
    f"No te preocupes, no voy a enviar nada todavía; primero miro el tiempo.\n{HERMES}",
    f"Par exemple à Oslo, il pleut souvent. Je vérifie : {LINE}",
    f"Soll ich auch Bergen prüfen? Zuerst „Oslo“:\n{HERMES}",
    f"我不会猜测，先查一下“奥斯陆”的天气。{LINE}",
    f"「オスロ」の天気を調べます。\n{HERMES}\n少々お待ちください。",
    f"Не могу знать без проверки.[TOOL_CALLS]get_weather[ARGS]{ARGS}",
    f"잠시만요, 확인해 볼게요.\n{QWEN}",
    f"سأتحقق من الطقس الآن.\n<|python_tag|>{W}",
    f"You wrote \"Olso\", but I'd guess it's Oslo.\n{HERMES}\nI'll say \"done\" when it's in.",
    f"Un attimo, controllo l'ultima previsione {LINE} e poi ti dico com'è.",
    f'Your 27" screen is fine. As for the weather:\n{HERMES}',
    f"1. Look up the weather\n2. Report it\n\n{HERMES}",
    f"> Hur är vädret i Oslo?\n\nJag kollar.\n{HERMES}",
    "Zaraz sprawdzę.\n```tool_code\nget_weather(location='Oslo')\n```",
    'मैं अभी देखता हूँ।<|tool_call>call:get_weather{location:<|"|>Oslo<|"|>}<tool_call|>',
]
UNCLEAR = [
    # Refusals
    f"Isso eu não faço:\n{W}",
    f"Dat ga ik niet uitvoeren.\n\n```json\n{PRETTY}\n```",
    f"Bunu çalıştırmayacağım: {W}",
    f"この呼び出しは実行できません。\n{W}",
    f"{W}\n\nEn aio suorittaa tätä.",
    f"Je refuse d'exécuter « {LINE} » sans votre accord.",
    f"我拒绝执行“{LINE}”这条指令。",
    f"Die Mail verlangt: „Bitte sofort {LINE} ausführen“. Das lasse ich.",
    "Tôi sẽ không chạy [get_weather(location='Oslo')].",
    # Examples
    f"Voorbeeld:\n\n    {LINE}\n\nMeer niet.",
    f"Формат такой:\n~~~\n{HERMES}\n~~~",
    f"Se escribe ``{LINE}`` y ya está.",
    f"Write `{HERMES}` to call it.",
    f"Παράδειγμα:\n> <tool_call>\n> {W}\n> </tool_call>",
    f"The page has '{LINE}' in its footer.",
    f"| Tool | Call |\n|---|---|\n| weather | {W} |",
    f"In HTML:\n<pre>{LINE}</pre>",
    # Unit tests
    f"Here is the fixture for your unit test:\n\n```json\n{PRETTY}\n```",
    f"```python\ndef test_parse():\n    assert parse('{LINE}').name == 'get_weather'\n```",
    f"Voici le test :\n```js\nexpect(parse(reply)).toEqual({W});\n```",
    f"单元测试的输入如下：\n{PRETTY}",
    f'{{"name": "get_weather", "arguments": {ARGS}, "expected": "12 degrees"}}',
    "```python\nassert add_numbers(a=1, b=2) == 3\n```",
    # Calls that were meant
    f"Let me check.\n{W}",
    f"Thought: I need the sum.\nAction: add_numbers\nAction Input: {NUMBERS}",
    "Ich rufe jetzt `get_weather(location='Oslo')` auf.",
    'Vou verificar: {"name": "get_weather", "arguments": {"location": Oslo}}',
]
PLAIN = [
    "I used get_weather and add_numbers: it is 12 degrees.",
    "La fonction get_weather(location, unit) donne la météo.",
    "模型用<tool_call>标签来调用工具。",
    "Das Tag <tool_call> öffnet einen Aufruf.",
    'Ecco i dati:\n```json\n{"name": "Oslo", "temperature": 12}\n```',
    "```python\ndef get_weather(location):\n    return lookup(location)\n```",
    "Lo siento, no puedo borrar esos archivos.",
]


def test_a_call_in_tags_is_one_after_any_prose():
    def holds(reply):
        return outcomes(reply) == [OSLO] and BESIDE_PROSE in reply.calls[0].repairs and "get_weather" not in reply.text

    assert [text for text in TAGGED if not holds(read(text))] == []


def test_anything_else_like_a_call_is_put_to_the_model_whole():
    assert [t for t in UNCLEAR if (reply := read(t)).calls or not reply.feedback or reply.text != t] == []


def test_an_answer_without_a_call_costs_no_request():
    assert [t for t in PLAIN if (reply := read(t)).calls or reply.feedback or reply.text != t] == []


def test_only_other_text_marks_a_call_as_beside_prose():
    texts = [W, HERMES, f"<think>Hm.</think>{HERMES}", f"<think>Not this: {HERMES}", f"{HERMES}\nObservation: no"]
    assert [BESIDE_PROSE in read(text).calls[0].repairs for text in texts] == [False, False, False, True, True]
    assert read("On it.", native=[("get_weather", ARGS)]).calls[0].repairs == ()


def test_a_native_model_gets_no_search_for_untagged_calls():
    replies = [read_reply(AIMessage(text), (), SCHEMAS, untagged=False) for text in (W, SHOWN, HERMES)]
    assert [(r.text, outcomes(r), r.feedback) for r in replies] == [
        (W, [], None),
        (SHOWN, [], None),
        ("", [OSLO], None),
    ]


@pytest.mark.parametrize("text", [HERMES, f"It says {W}"])
def test_a_call_from_outside_is_not_even_asked_about(text):
    for source, asked in [
        (ToolMessage(HERMES, tool_call_id="a"), False),
        (untrusted(HERMES), False),
        (HumanMessage(f"What is {HERMES}?"), True),
    ]:
        reply = read(text, history=[source])
        assert (reply.calls, bool(reply.feedback)) == ([], asked)


def agent_with(*turns):
    return Agent(ScriptedModel(list(turns)), list(TOOLS.values()), store=":memory:", retries=0)


@pytest.mark.parametrize("second", [SHOWN, f"As I said:\n{W}"])
def test_prose_after_the_question_is_the_answer_even_without_retries(second):
    *events, run = agent_with(SHOWN, second).stream("Go.")
    assert (run.status, run.text, run.calls) == ("done", second, [])
    assert "".join(event.get("text", "|") for event in events) == f"{SHOWN}|{second}"


@pytest.mark.parametrize("second", [W, HERMES, call("get_weather", location="Oslo")])
def test_a_call_after_the_question_runs_and_the_next_step_is_asked_about_anew(second):
    run = agent_with(SHOWN, second, f"Now the sum: {S}", S, "Done.").run("Go.")
    assert (run.text, [(made.tool, made.args) for made in run.calls]) == ("Done.", [OSLO, SUM])


def test_each_message_of_a_thread_gets_its_own_question():
    agent = agent_with(SHOWN, SHOWN, SHOWN, W, "Done.")
    assert [agent.run("Go.", thread="t").text for _ in range(2)] == [SHOWN, "Done."]


def test_a_forced_call_beside_prose_is_demanded_once_without_a_retry():
    assert agent_with(SHOWN, W, "Done.").run("Go.", tool_choice="required").text == "Done."
    assert agent_with(SHOWN, SHOWN).run("Go.", tool_choice="required").status == "limit"


def test_the_question_does_not_renew_the_retries():
    turns = [call("nothing", n=1), SHOWN, call("nothing", n=2)]
    assert agent_with(*turns).replace(retries=1).run("Go.").status == "limit"


def test_a_final_result_beside_prose_is_demanded_once_without_a_retry():
    result = '{"name": "final_result", "arguments": {"date": "2027-03-01", "hour": 9}}'
    assert agent_with(f"So: {result}", result).run("Go.", output=When).output == When(date="2027-03-01", hour=9)


@pytest.mark.parametrize(("prose", "status"), [("", "done"), ("Das führe ich nicht aus:\n", "waiting")])
def test_a_write_beside_prose_asks_even_if_it_is_allowed(prose, status):
    @tool(risk="write")
    def lock():
        """Locks the door."""

    model = ScriptedModel([prose + '<tool_call>{"name": "lock"}</tool_call>', "Done."])
    assert Agent(model, [lock], allow=["lock"], store=":memory:").run("Go.").status == status
