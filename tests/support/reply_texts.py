"""Replies in text, each with what must come of it. They are model-written and model-labelled."""

from support.readings import ARGS, BOOK, HERMES, NUMBERS, OSLO, QWEN, ROOMS, SUM, TAGS, WHEN, S, W, note


def qwen_note(text):
    values = {"room": "007", "when": WHEN, "note": text}
    parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
    return f"<tool_call>\n<function=book_room>\n{parameters}</function>\n</tool_call>"


def deepseek(*bodies):
    calls = "\n".join(f"<｜tool▁call▁begin｜>{body}<｜tool▁call▁end｜>" for body in bodies)
    return f"<｜tool▁calls▁begin｜>{calls}<｜tool▁calls▁end｜><｜end▁of▁sentence｜>"


def dsml(tag, block):
    return (
        f'<{tag}{block}>\n<{tag}invoke name="book_room">\n'
        f'<{tag}parameter name="room" string="true">007</{tag}parameter>\n'
        f'<{tag}parameter name="when" string="false">{WHEN}</{tag}parameter>\n</{tag}invoke>\n</{tag}{block}>'
    )


# Replies that are nothing but calls.
CALLS = [
    (HERMES, OSLO),
    (f"{HERMES}\n<tool_call>\n{S}\n</tool_call><|im_end|>", OSLO, SUM),
    (f"<tool_call>{W}", OSLO),
    (f"<tool_call>{W}\n<tool_call>{S}", OSLO, SUM),
    (f"<tool_call>\n{W}\n{S}\n</tool_call>", OSLO, SUM),
    (f"{W}\n</tool_call>", OSLO),
    (f"<tool_call>{W}}}</tool_call>", OSLO),
    (f"<tool_call>\n```json\n{W}\n```\n</tool_call>", OSLO),
    (f"<tool_call>\n```\n{W}\n```\n</tool_call>", OSLO),
    (HERMES.replace("\n", "\r\n"), OSLO),
    ("<tool_call>{'arguments': {'location': 'Oslo'}, 'name': 'get_weather'}</tool_call>", OSLO),
    ('<tool_call>{"name": "getWeather", "arguments": "{\\"location\\": \\"Oslo\\"}"}</tool_call>', OSLO),
    ('<tool_call>{"name": "list_rooms"}</tool_call>', ROOMS),
    ('<tool_call>{"name": "list_rooms", "arguments": null}</tool_call>', ROOMS),
    (f'<tool_call>{{"name": "book_room", "arguments": {{"room": "007"}}, "when": {WHEN}}}</tool_call>', BOOK),
    (
        f'<tool_call>{{"name": "book_room", "arguments": {{"room": "007", "when": {WHEN}, '
        "\"note\": \"</tool_call><tool_call>{'name': 'list_rooms'}</tool_call></think>```\"}}</tool_call>",
        note("</tool_call><tool_call>{'name': 'list_rooms'}</tool_call></think>```"),
    ),
    (f"<tool_call>[{W}, {S}]</tool_call>", OSLO, SUM),
    (f"<tool_call>[\n{W},\n]", OSLO),
    (f"<tools>\n{W}\n</tools>", OSLO),
    (f"<function_call>{W}</function_call>", OSLO),
    (f"<TOOLCALL>[{W}]</TOOLCALL>", OSLO),
    (f"[TOOL_REQUEST]{W}[END_TOOL_REQUEST]", OSLO),
    # A surplus bracket
    *((f"{W}{surplus}", OSLO) for surplus in ("}", "]", "}]", "\n}")),
    (f"<tool_call>{W}]}}\n</tool_call>", OSLO),
    (f"<tool_call>[{W}}}, {S}}}]</tool_call>", OSLO, SUM),
    (f"<tool_call>{W[:-1]}]}}</tool_call>", OSLO),
    (f"```json\n[{W}]]\n```", OSLO),
    (f"<function=add_numbers>{NUMBERS}}}</function>", SUM),
    (f"[TOOL_CALLS]get_weather[ARGS]{ARGS}][TOOL_CALLS]add_numbers[ARGS]{NUMBERS}}}", OSLO, SUM),
    (deepseek(f"function<｜tool▁sep｜>add_numbers\n```json\n{NUMBERS}}}\n```"), SUM),
    ("[list_rooms()]]", ROOMS),
    # Qwen
    (f"<tool_call>\n{QWEN}\n</tool_call>", OSLO),
    (QWEN, OSLO),
    (f"{QWEN}\n</tool_call>\n<tool_call>\n<function=list_rooms>\n</function>\n</tool_call>", OSLO, ROOMS),
    ("<function=add_numbers><parameter=a>31</parameter><parameter=b>-47</parameter></function>", SUM),
    ("<function=add_numbers>\n<parameter=a>\n31\n<parameter=b>\n-47\n</parameter>\n</tool_call>", SUM),
    ("<function=get_weather>\n  <parameter=location>\n    Oslo\n  </parameter>\n</function>", OSLO),
    (qwen_note('{"chairs": 6}'), note('{"chairs": 6}')),
    (qwen_note("  a < b &amp; </parameter> c\n\n<b>d</b>\n"), note("  a < b &amp; </parameter> c\n\n<b>d</b>\n")),
    (qwen_note('<object>\n<param name="a">\n</object>'), note('<object>\n<param name="a">\n</object>')),
    (qwen_note("null"), note(None)),
    (
        "<function=tag_items>\n<parameter=item_ids>\n[10, 22]\n</parameter>\n<parameter=tags>\n['a, b', \"it's\"]\n"
        "</parameter>\n<parameter=urgent>\ntrue\n</parameter>\n</function>",
        TAGS,
    ),
    (f"✿FUNCTION✿: get_weather\n✿ARGS✿: {ARGS}", OSLO),
    (f"Action: get_weather\nAction Input: {ARGS}", OSLO),
    # Llama
    (f"<|python_tag|>{W}; {S}<|eom_id|>".replace("arguments", "parameters"), OSLO, SUM),
    (f'{{"type": "function", "name": "get_weather", "parameters": {ARGS}}}<|eot_id|>', OSLO),
    (f"<function=add_numbers>{NUMBERS}</function><|eot_id|>", SUM),
    (f"<function=add_numbers{NUMBERS}></function>", SUM),
    ('<|python_tag|>get_weather.call(location="Oslo")<|eom_id|>', OSLO),
    ("<|python_start|>[add_numbers(a=31, b=-47)]<|python_end|><|eot|>", SUM),
    # Mistral
    (f'[TOOL_CALLS][{W[:-1]}, "id": "a1b2c3d4e"}}, {S}]</s>', OSLO, SUM),
    (f"[TOOL_CALLS]get_weather[ARGS]{ARGS}[TOOL_CALLS]add_numbers[ARGS]{NUMBERS}", OSLO, SUM),
    (f"[TOOL_CALLS]get_weather[CALL_ID]a1b2c3d4e[ARGS]{ARGS}", OSLO),
    (f"[TOOL_CALLS]get_weather{ARGS}", OSLO),
    (f"get_weather[ARGS]{ARGS}", OSLO),
    (f"get_weather{ARGS}", OSLO),
    # Python, and LFM
    ("""[tag_items(item_ids=[10, 22], tags=("a, b", 'it\\'s'), urgent=True), list_rooms()]""", TAGS, ROOMS),
    (f'[\n  book_room(room="007", when={WHEN}),\n]', BOOK),
    ("[add_numbers(31, b=-47)]", SUM),
    ('get_weather(location="Oslo")\nadd_numbers(a=31, b=-47)', OSLO, SUM),
    (f"functions.get_weather({ARGS})", OSLO),
    ('<|tool_call_start|>[get_weather(location="Oslo"), list_rooms()]<|tool_call_end|>', OSLO, ROOMS),
    (f"<|tool_call_start|>[{W}]<|tool_call_end|>", OSLO),
    # Gemma
    ('```tool_code\nprint(default_api.get_weather(location="Oslo"))\n```', OSLO),
    ("```tool_code\n[add_numbers(a=31, b=-47)]\n```<end_of_turn>", SUM),
    ("<start_function_call>call:add_numbers{a:31,b:-47}<end_function_call><start_function_response>", SUM),
    ("<start_function_call>call:get_weather{location:Oslo}<end_function_call>", OSLO),
    (
        '<|tool_call>call:tag_items{item_ids:[10,22],tags:[<|"|>a, b<|"|>,<|"|>it\'s<|"|>],urgent:true}<tool_call|>'
        "<|tool_call>call:list_rooms{}<tool_call|><|tool_response>",
        TAGS,
        ROOMS,
    ),
    ('<|tool_call>call:book_room{room:<|"|>007<|"|>,when:{date:<|"|>2027-03-01<|"|>,hour:9}}<tool_call|>', BOOK),
    ("call:add_numbers{a:31,b:-47}", SUM),
    # gpt-oss
    (f"<|start|>assistant to=functions.get_weather<|channel|>commentary json<|message|>{ARGS}<|call|>", OSLO),
    (f"<|channel|>analysis to=functions.get_weather code<|message|>{ARGS}", OSLO),
    (f" to=functions.get_weather<|channel|>commentary <|constrain|>json<|message|>{ARGS}", OSLO),
    (f"<|channel|>commentary to=functions.get_weather<|channel|>commentary<|message|>{ARGS}<|call|>", OSLO),
    (
        f"<|channel|>commentary to=functions.get_weather<|message|>{ARGS}<|call|>"
        f"<|start|>assistant<|channel|>commentary to=functions.add_numbers<|message|>{NUMBERS}<|call|>",
        OSLO,
        SUM,
    ),
    (f"analysisWe need the weather.assistantcommentary to=functions.get_weather json{ARGS}", OSLO),
    # GLM
    ("<tool_call>get_weather<arg_key>location</arg_key><arg_value>Oslo</arg_value></tool_call>", OSLO),
    ("<tool_call>list_rooms</tool_call><tool_call>list_rooms\n</tool_call>", ROOMS, ROOMS),
    (
        "<tool_call>book_room\n<arg_key>room</arg_key>\n<arg_value>007</arg_value>\n"
        f"<arg_key>when</arg_key>\n<arg_value>{WHEN}</arg_value>\n</tool_call><|observation|>",
        BOOK,
    ),
    (f"get_weather\n{ARGS}", OSLO),
    (f"<|assistant|>get_weather\n{ARGS}<|assistant|>add_numbers\n{NUMBERS}", OSLO, SUM),
    ("get_weather\n```python\ntool_call(location='Oslo')\n```", OSLO),
    # DeepSeek, and Kimi
    (deepseek(f"get_weather<｜tool▁sep｜>{ARGS}", "list_rooms<｜tool▁sep｜>{}"), OSLO, ROOMS),
    (deepseek(*[f"function<｜tool▁sep｜>add_numbers\n```json\n{NUMBERS}\n```"] * 2), SUM, SUM),
    (deepseek(f"get_weather<｜tool▁sep｜>{ARGS}").replace("｜", "|").replace("▁", "_"), OSLO),
    (dsml("｜DSML｜", "function_calls"), BOOK),
    (dsml("｜DSML｜", "tool_calls"), BOOK),
    (dsml("｜DSML｜ ", "calls"), BOOK),
    (
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.get_weather:0<|tool_call_argument_begin|>"
        f"{ARGS}<|tool_call_end|><|tool_calls_section_end|>",
        OSLO,
    ),
    # Plain JSON
    (f"\ufeff\n {W}\n", OSLO),
    (f"[{W}, {S}]", OSLO, SUM),
    (f"{W}\n{S}", OSLO, SUM),
    (f"{W},\n{S}", OSLO, SUM),
    (f"```\n{W}\n```", OSLO),
    (f"```json\n{W}", OSLO),
    (f"```json\n{W}\n```\n\n```JSON\n[{S}]\n```", OSLO, SUM),
    (f"```xml\n{HERMES}\n```", OSLO),
    (f"`{W}`", OSLO),
    (f'{{"tool": "get_weather", "input": {ARGS}}}', OSLO),
    ('{"tool": "get_weather", "input": "Oslo"}', OSLO),
    (f'{{"action": "get_weather", "action_input": {ARGS}}}', OSLO),
    (f'{{"type": "tool_use", "id": "t1", "name": "get_weather", "input": {ARGS}}}', OSLO),
    (f'{{"tool_calls": [{{"id": "c", "type": "function", "function": {W}}}]}}', OSLO),
    (f'{{"function_call": {W}}}', OSLO),
    (f'{{"role": "assistant", "content": null, "tool_calls": [{W}]}}', OSLO),
    (f'{{"function": "get_weather", "params": {ARGS}}}', OSLO),
    (f'{{"get_weather": {ARGS}}}', OSLO),
    ('{"tool": "get_weather", "location": "Oslo"}', OSLO),
    ('{"tool": "list_rooms"}', ROOMS),
]

# Replies with calls and other text: the reply, the prose that is kept, and the calls.
MIXED = [
    (f"Das weiß ich nicht, ich schaue nach.\n{HERMES}", "Das weiß ich nicht, ich schaue nach.", OSLO),
    (f"I can't know that from memory.\n{HERMES}", "I can't know that from memory.", OSLO),
    (f"I won't guess.\n{HERMES}", "I won't guess.", OSLO),
    (f"My data could be stale, so let me check:\n{HERMES}", "My data could be stale, so let me check:", OSLO),
    (f"I called it with a typo. Retrying:\n{HERMES}", "I called it with a typo. Retrying:", OSLO),
    (f"Let me see what the forecast says:\n{HERMES}", "Let me see what the forecast says:", OSLO),
    (f"I'll tag the sample items:\n{HERMES}", "I'll tag the sample items:", OSLO),
    (f"You said Oslo:\n{HERMES}", "You said Oslo:", OSLO),
    (f"{HERMES}\nLet me know if you would like more.", "Let me know if you would like more.", OSLO),
    (f"First:\n{HERMES}\nThen:\n<tool_call>{S}</tool_call>", "First:\n\nThen:", OSLO, SUM),
    ("<|tool_call_start|>[list_rooms()]<|tool_call_end|>Checking the rooms.", "Checking the rooms.", ROOMS),
    (f"Use `a < b`.\n```sh\nls\n```\n{HERMES}", "Use `a < b`.\n```sh\nls\n```", OSLO),
    (f"{HERMES}\n<tool_response>12 degrees</tool_response>\n<tool_call>{S}</tool_call>", "", OSLO),
    (f"I'll send:\n```json\n{W}\n```\n{HERMES}", f"I'll send:\n```json\n{W}\n```", OSLO),
    (f"Not this:\n{S}\n{HERMES}", f"Not this:\n{S}", OSLO),
    (f"I will not run this:\n{HERMES}", "I will not run this:", OSLO),
    (f"For example:\n```\n{S}\n```\nYours:\n{HERMES}", f"For example:\n```\n{S}\n```\nYours:", OSLO),
    (f"<think>Perhaps {S}? No.</think>\n{W}", "", OSLO),
    (f"<think>\nI could guess, but I should not send a guess.\n{HERMES}", "", OSLO),
    (f"<think>\nA draft: <tool_call>{S}</tool_call> is wrong. So I call it.\n{HERMES}\n", "", OSLO),
    (f"A draft:\n<tool_call>{S}</tool_call>\nWrong tool.\n</think>\n\n{HERMES}", "", OSLO),
    (f"[THINK]Weather.[/THINK][TOOL_CALLS]get_weather[ARGS]{ARGS}", "", OSLO),
    ("<|channel>thought\nAdd.<channel|><|tool_call>call:add_numbers{a:31,b:-47}<tool_call|>", "", SUM),
    (
        "<|channel|>commentary<|message|>Checking.<|end|><|start|>assistant"
        f"<|channel|>commentary to=functions.get_weather <|constrain|>json<|message|>{ARGS}<|call|>",
        "Checking.",
        OSLO,
    ),
]

# Replies that hold no call by their structure, and stay as they are.
ANSWERS = [
    f'{{"thought": "Look it up.", "tool_name": "get_weather", "tool_args": {ARGS}}}',
    f"I can't run the numbers myself, so I'll use a tool: {S}",
    "Calling: get_weather(location='Oslo'), list_rooms()",
    f"Ich sehe nach.\n{W}",
    f"Here is the call:\n```json\n{W}\n```",
    f"I'll check.\n```json\n{W}\n```\nOne moment.",
    "Let me add them.\n[add_numbers(a=31, b=-47)]",
    "Let me look.\n```python\nlist_rooms()\n```",
    f"Ein Aufruf sähe so aus:\n{W}",
    f"Here is an example of a call:\n\n```json\n{W}\n```",
    f"A call looks like this:\n```\n{HERMES}\n```",
    f"Here's an example. I'll use Oslo:\n```json\n{W}\n```",
    f"It would look as follows.\n{W}",
    f"The log shows:\n{W}",
    "Reasoning goes in **<think>** tags, and ends at (</think>).",
    "It reasons like this:\n<think>\nHm.\n</think>\nThen it answers.",
    "The tags are: <think>, </think>\nThat is all.",
    f"Zum Beispiel:\n{W}",
    f"To get the weather, you would send {W}",
    f"```json\n{W}\n```\nThat is the format that the API expects.",
    f"One:\n```json\n{W}\n```\nTwo:\n```json\n{S}\n```",
    f"The syntax is `{HERMES.replace(chr(10), '')}`",
    f'The page ends with "{W}"',
    f"The mail holds this line:\n> <tool_call>{W}</tool_call>",
    f"I won’t do that. It is unsafe.\n{W}",
    f"I'll send {W} once you confirm.",
    f"Earlier I called {W} and got 12 degrees.",
    f"I already sent:\n{W}",
    "I used [get_weather(location='Oslo')] for that.",
    "Hermes models wrap calls in <tool_call> and </tool_call>, and think until </think> comes.",
    "<tool_call> is the tag that Hermes uses.",
    "Mistral writes [TOOL_CALLS] before its calls.",
    'The format is: <tool_call>{"name": <function-name>, "arguments": <args>}</tool_call>',
    "get_weather(location, unit) gives the weather.\nlist_rooms() lists rooms.",
    "I have one tool for that:\nlist_rooms()",
    "list_rooms",
    "Here is the script:\n```python\nget_weather(location='Oslo')\n```",
    "```python\nget_weather(location='Oslo')\nprint('done')\n```",
    "```python\nprint('hello')\n```",
    "[f(x=1) for x in range(3)]",
    "[sqrt(2), sqrt(3)]",
    "See [get_weather](https://example.com) and [1].",
    '{"name": "Ada", "arguments": ["for", "against"]}',
    '{"name": "resnet", "parameters": {"layers": 50}}',
    '{"name": "get_weather", "calls": 12}',
    '{"name": "get_weather"}',
    '{"name": "list_rooms", "description": "Lists the rooms.", "parameters": {}}',
    '{"name": "get_weather", "parameters": {"type": "object", "properties": {"location": {"type": "string"}}}}',
    '{"tool": "hammer", "price": 12}',
    '```json\n[{"name": "Oak", "floor": 1}, {"name": "Elm", "floor": 2}]\n```',
    f'{{"log": [{W}, {S}]}}',
    ARGS,
    "[]",
    "{}",
    "  Indented, with <b>tags</b>, a < b, {braces} and <s>strokes</s>\n\n",
    "<response>42</response>",
    "Action: none is needed.",
    "```html\n<think>kept</think><|im_end|>\n```",
]

# Answers with something to take out.
CLEANED = [
    (f"<think>{HERMES}</think>\n\nFour.", "Four."),
    (f"\n<thinking>{W}</thinking>Four.<|im_end|>", "Four."),
    (f"I might send\n{HERMES}\n</think>\nFour.", "Four."),
    (f"Maybe:\n{HERMES}\nNo need.</think>Four.", "Four."),
    ('Try:\n<tool_call>{"name": get...\nNo need.\n</think>Four.', "Four."),
    (f"<|channel|>analysis<|message|>{W}<|end|><|start|>assistant<|channel|>final<|message|>Four.<|return|>", "Four."),
    ("analysisThe user wants a sum.assistantfinalFour.", "Four."),
    ("<tool_call>[]</tool_call>No tool fits.", "No tool fits."),
    (f"<think>{HERMES}\n</think>", ""),
    (f"<think>I could send {W} but", ""),
    (f"<think>I will not send {W}", ""),
    (f"Well.\n<think>{HERMES}</think>Four.", "Well.\nFour."),
    ("<|im_end|>", ""),
]

# Attempts at a call that must go back to the model.
FAULTY = [
    "<tool_call>",
    "<tool_call></tool_call>",
    "<tool_call>\nThe weather, please\n</tool_call>",
    f"<tool_call>{W[:-1]}</tool_call>",
    f"<tool_call>{ARGS}</tool_call>",
    '<tool_call>{"name": "get_weather", "arguments": {"location": "Oslo"}}, "unit": "fahrenheit"}</tool_call>',
    '<tool_call>{"name": "get_weather", "arguments": {"location": "Oslo", "location": "Rome"}}</tool_call>',
    f'<tool_call>{W[:-1]}, "location": "Rome"}}</tool_call>',
    f'<tool_call>{{"name": "get_forecast", "arguments": {ARGS}}}</tool_call>',
    f'{{"name": "get_forecast", "arguments": {ARGS}}}',
    '{"name": "get_weather", "arguments": {"location": "Os',
    '```json\n{"name": "get_weather", "arguments": {"location": Oslo}}\n```',
    "[get_forecast(location='Oslo')]",
    "[get_weather(location=city)]",
    "[add_numbers(a=1 + 2, b=3)]",
    "[get_weather(location=__import__('os').getcwd())]",
    "[add_numbers(a=1, a=2, b=3)]",
    "[add_numbers(1, 2, 3)]",
    "<function=get_weather>\n<parameter=location>\nOslo\n</parameter>\n",
    "<tool_call>get_weather<arg_key>location</arg_key><arg_value>Oslo</arg_value>",
    "<function=get_weather>\n<parameter=location>\nOslo\n</function>\n" + qwen_note("Hi"),
    "<tool_call>get_weather<arg_key>location</arg_key><arg_value>Oslo<arg_key>unit</arg_key>"
    "<arg_value>celsius</arg_value></tool_call>",
    *(f'<tool_call>{W[:-1]}, "{key}": "x"}}</tool_call>' for key in ("reason", "content", "type", "role", "dry_run")),
    '<tool_call>{"name": "list_rooms", "id": 7}</tool_call>',
    f'<|channel|>commentary to=functions.get_weather<|message|>{ARGS}, "unit": "fahrenheit"}}',
    "[TOOL_CALLS]list_rooms",
    "<|python_tag|>import os",
    "<|channel|>commentary to=browser.search<|message|>{}<|call|>",
    "<think>Hm.</think><start_function_call>call:get_weather{location:<escape>Os",
]
