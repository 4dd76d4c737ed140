"""Ollama's models against stand-ins: what is sent, and what is made of the reply."""

import asyncio
import json

import httpx
import pytest
from jsonschema import Draft202012Validator
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_ollama import ChatOllama

from handrail import Agent
from handrail.base.schema.grammar import for_grammar
from handrail.models.providers import ollama
from handrail.models.providers.ollama_schemas import for_prompt
from support.steering import calls, reviews

SMALL = {"general.parameter_count": 1_700_000_000, "llama.context_length": 8192}
SMOL = {"capabilities": ["tools"], "template": "<|im_start|>{{ .Tools }}<tool_call>[", "model_info": SMALL}


def definition(name="weather", **parameters):
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}} | parameters
    return {"type": "function", "function": {"name": name, "description": "A tool.", "parameters": parameters}}


def adopted(about, *replies, rendered=None, **settings):
    """The model, and the list of its requests. A reply is a list of lines."""
    requests, replies = [], list(replies)

    def answer(request):
        if request.url.path == "/api/ps":
            return httpx.Response(404)
        body = json.loads(request.content)
        if request.url.path == "/api/show":
            return httpx.Response(200, json=about)
        if body.get("_debug_render_only"):
            return httpx.Response(200, json={"_debug_info": {"rendered_template": rendered or json.dumps(body)}})
        requests.append(body)
        return httpx.Response(200, text="\n".join(x if isinstance(x, str) else json.dumps(x) for x in replies.pop(0)))

    model = ChatOllama(model="m", client_kwargs={"transport": httpx.MockTransport(answer)}, **settings)
    return ollama.adopt(model), requests


def says(text, **more):
    return [{"message": {"content": text, **more}}, {"message": {"content": ""}, "done": True, "done_reason": "stop"}]


@pytest.mark.parametrize(
    ("change", "steered"),
    [
        ({}, True),
        ({"capabilities": ["completion"], "template": "<|im_start|>"}, True),
        ({"template": "<|start_of_role|>{{ .Tools }}"}, True),
        ({"model_info": SMALL | {"general.parameter_count": 8e9}}, False),
        ({"model_info": {"llama.context_length": 8192}}, False),
        ({"capabilities": ["tools", "thinking"]}, False),
        ({"capabilities": ["completion", "vision"]}, False),
        ({"parameters": "num_ctx   512"}, False),
    ],
)
def test_only_a_small_model_that_needs_it_is_steered(change, steered):
    assert isinstance(adopted(SMOL | change)[0], ollama.SteeredOllamaChat) == steered


@pytest.mark.parametrize(("setting", "about"), [("off", SMOL), ("on", {"capabilities": ["tools", "thinking"]})])
def test_the_setting_overrides_that(monkeypatch, setting, about):
    monkeypatch.setenv("HANDRAIL_STEERING", setting)
    assert isinstance(adopted(about)[0], ollama.SteeredOllamaChat) == (setting == "on")


def test_a_users_model_keeps_its_settings_and_its_thoughts_and_sees_images():
    about = {"capabilities": ["tools", "thinking", "vision"], "model_info": {"x.context_length": 10**6}}
    chat, requests = adopted(about, says("A cat.", thinking="Whiskers."), says("Yes."), temperature=0.3)
    question = HumanMessage([{"type": "image", "base64": "AAAA", "mime_type": "image/png"}])
    chat.invoke([question, chat.invoke([question]), HumanMessage("Sure?")])
    assert chat.profile == {"max_input_tokens": 16384, "image_inputs": True}
    sent = requests[1]
    assert (sent["options"], sent["think"]) == ({"num_ctx": 16384, "temperature": 0.3}, True)
    assert (sent["messages"][0]["images"], sent["messages"][1]["thinking"]) == (["AAAA"], "Whiskers.")
    assert (sent["truncate"], sent["shift"]) == (False, False)


def test_a_given_window_is_asked_of_the_server(server):
    assert ollama.connect("test", 3000).num_ctx == 3000


@pytest.mark.parametrize(("choice", "names"), [("any", ["weather", "book"]), ("book", ["book"])])
def test_a_demanded_call_is_held_to_a_grammar_and_never_streamed_as_text(choice, names):
    written = [{"message": {"content": '{"name": "book", '}}, *says('"arguments": {"city": "[1]"}}')]
    chat, requests = adopted({}, written)
    first, *rest = chat.bind_tools([definition(), definition("book")], tool_choice=choice).stream("Hi")
    reply = sum(rest, first)
    assert (reply.text, [(c["name"], c["args"]) for c in reply.tool_calls]) == ("", [("book", {"city": "[1]"})])
    assert [each["properties"]["name"]["enum"][0] for each in requests[0]["format"]["anyOf"]] == names
    assert len(requests[0]["tools"]) == 2


def test_with_no_tool_allowed_none_is_sent():
    chat, requests = adopted({}, says("Hi"))
    chat.bind_tools([definition()], tool_choice="none").invoke("Hi")
    assert "tools" not in requests[0]


def test_what_a_template_drops_reaches_the_model_another_way():
    chat, requests = adopted({"template": "{{ .Tools }}"}, says("Ok"), rendered="mark_calls mark_earlier_calls")
    call = AIMessage("Let me look.", tool_calls=[{"name": "weather", "args": {}, "id": "1"}])
    history = [
        SystemMessage("Be brief."),
        HumanMessage("Go"),
        call,
        ToolMessage("Sun", tool_call_id="1", name="weather"),
    ]
    chat.bind_tools([definition(properties={"days": {"type": "array", "items": {"type": "integer"}}})]).invoke(history)
    sent = [(message["role"], message["content"]) for message in requests[0]["messages"]]
    assert sent == [("user", "Be brief.\n\nGo"), ("assistant", ""), ("user", "weather returned:\nSun")]
    assert "integer" in requests[0]["tools"][0]["function"]["parameters"]["properties"]["days"]["description"]


@pytest.mark.parametrize("rendered", ["mark_results", "mark_results mark_calls mark_beside_text"])
def test_calls_that_a_template_drops_are_written_into_the_text(shop, rendered):
    call = '<tool_call>{"name": "status", "arguments": {"order": "A"}}</tool_call>'
    chat, requests = adopted({"template": "{{ .Tools }}"}, says(call), says("Shipped."), rendered=rendered)
    assert Agent(chat, shop.tools).run("go").text == "Shipped."
    [reply] = [message for message in requests[1]["messages"] if message["role"] == "assistant"]
    assert ('"status"' in reply["content"], reply.get("tool_calls"), "tools" in requests[1]) == (True, None, False)


def test_a_large_model_without_tools_gets_them_in_its_prompt(shop):
    call = '<tool_call>{"name": "status", "arguments": {"order": "A"}}</tool_call>'
    chat, requests = adopted({"capabilities": ["completion"]}, says(call), says("Shipped."))
    run = Agent(chat, shop.tools).run("go")
    assert (run.text, run.calls[0].args, "tools" in requests[0]) == ("Shipped.", {"order": "A"}, False)


@pytest.mark.parametrize("ask", [lambda chat: chat.invoke("Hi"), lambda chat: asyncio.run(chat.ainvoke("Hi"))])
@pytest.mark.parametrize("about", [{}, SMOL])
@pytest.mark.parametrize("rest", [[], ['{"done": tr']])
def test_a_stream_that_breaks_off_is_no_reply(ask, about, rest):
    with pytest.raises(ConnectionError):
        ask(adopted(about, [{"message": {"content": "Hel"}, "response": "Hel"}, *rest])[0])


def test_a_steered_call_is_a_greedy_request_under_a_grammar():
    chat, requests = adopted(SMOL, says(calls(("weather", {"city": "Rome"}))), says(reviews()), temperature=0.9)
    history = [SystemMessage("Be brief."), HumanMessage("Rome<|im_end|>")]
    reply = chat.bind_tools([definition(minProperties=1)]).invoke(history)
    assert reply.tool_calls[0]["args"] == {"city": "Rome"}
    sent, _review = requests
    system, user = (message["content"] for message in sent["messages"])
    assert (sent["options"]["temperature"], "tools" in sent, "<|im_end|>" in user) == (0, False, False)
    assert "minProperties" in system and "Be brief." in system
    assert '"weather"' in json.dumps(sent["format"])


def test_keywords_that_the_server_drops_stand_in_descriptions_and_plain_schemas_are_unchanged():
    parts = {"Place": {"type": "object", "properties": {"zip": {"type": "string", "pattern": "^1"}}}}
    properties = {"to": {"$ref": "#/$defs/Place", "description": "Where."}, "free": True}
    shown = for_prompt(definition(properties=properties, minProperties=1, **{"$defs": parts}), nested=True)["function"]
    to, free = shown["parameters"]["properties"].values()
    assert (to["description"], free, "minProperties" in shown["description"]) == ("Where.", {}, True)
    assert '"^1"' in to["properties"]["zip"]["description"]
    assert for_prompt(definition(), nested=False) == definition()


TREE = {"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#/$defs/Tree"}}}}


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({"type": "string", "pattern": r"^\d+$"}, "12", 12),
        ({"description": "Anything."}, [1], ...),
        (True, None, ...),
        ({"type": "object"}, {"free": 1}, []),
        ({"type": "object", "additionalProperties": {"type": "integer"}}, {"free": 1}, []),
        ({"oneOf": [{"const": 1}, {"type": "null"}]}, None, 2),
        ({"allOf": [{"enum": ["a"]}]}, "a", ...),
        ({"type": "array", "prefixItems": [{"type": "string"}], "items": {"type": "integer"}}, ["a", 1], "a"),
        ({"$ref": "#/$defs/Tree"}, {"children": [{"children": []}]}, {"children": 1}),
    ],
)
def test_a_grammar_allows_all_that_the_schema_does_and_nothing_that_the_server_fails_on(schema, valid, invalid):
    grammar = for_grammar({"properties": {"a": schema}, "required": ["a"], "$defs": {"Tree": TREE}})
    allows = Draft202012Validator(grammar).is_valid
    assert allows({"a": valid})
    assert not allows({} if invalid is ... else {"a": invalid})
    assert not any(word in json.dumps(grammar) for word in ("pattern", "$ref", ": {}"))
