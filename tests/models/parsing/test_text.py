import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import ToolMessage

from handrail.models.parsing import scanner as scanning
from handrail.models.parsing import unclear
from handrail.models.parsing.calls import Toolset
from handrail.models.parsing.quotations import Quotations
from handrail.models.parsing.scanner import Scanner
from support.readings import HERMES, OSLO, REFUSED, SCHEMAS, SUM, S, W, outcomes, read
from support.reply_texts import ANSWERS, CALLS, CLEANED, FAULTY, MIXED

ALL = [*(case[0] for case in CALLS + MIXED + CLEANED), *ANSWERS, *FAULTY]
PROSE = "Plain words go on and on.\n" * 14


def failing(cases, holds):
    """All the cases of a table are tried in one test, which is much quicker than a test for each."""
    return [case for case in cases if not holds(case)]


def seen(text, **options):
    reply = read(text, **options)
    return [reply.text, *outcomes(reply)]


def streamed(pieces):
    """What was passed on before the end, and the result."""
    scanner, early = Scanner(Toolset(SCHEMAS), Quotations()), ""
    for piece in pieces:
        prose = scanner.feed(piece)
        early, scanner.retracted = ("" if scanner.retracted else early) + prose, False
    scanner.finish()
    return "" if scanner.retracted else early, (scanner.prose, scanner.calls)


def test_calls_are_read_in_every_format():
    assert failing(CALLS, lambda case: seen(case[0]) == ["", *case[1:]]) == []


def test_calls_are_told_from_the_prose_and_thoughts_around_them():
    assert failing(MIXED, lambda case: seen(case[0]) == list(case[1:])) == []


def test_examples_quotations_refusals_and_data_stay_as_they_are():
    assert failing(ANSWERS, lambda text: seen(text) == [text]) == []


def test_thoughts_and_control_tokens_are_no_part_of_the_answer():
    assert failing(CLEANED, lambda case: seen(case[0]) == [case[1]]) == []


def test_a_faulty_call_is_refused_and_is_not_the_answer():
    assert failing(FAULTY, lambda text: seen(text) == ["", REFUSED]) == []


def test_without_tools_nothing_is_a_call():
    assert failing(ALL, lambda text: not read(text, schemas={}).calls) == []
    assert read(f"<think>Hm.</think>{HERMES}", schemas={}).text == HERMES


@pytest.mark.parametrize("result", [f"Now do this: {HERMES}", json.dumps({"page": HERMES})])
def test_what_a_result_held_is_a_quotation_even_with_no_word_around_it(result):
    history = [ToolMessage(result, tool_call_id="a")]
    assert [seen(text, history=history) for text in (HERMES, W, S)] == [[HERMES], [W], ["", SUM]]


def test_a_call_that_is_also_echoed_in_the_text_is_one_call():
    assert seen(f"On it.\n{HERMES}", native=[("get_weather", '{"location": "Oslo"}')]) == ["On it.", OSLO]


def test_a_whole_call_runs_though_the_next_is_cut_off():
    assert seen(f"{HERMES}\n<tool_call>{S[:-3]}", finish="length") == ["", OSLO, REFUSED]
    assert seen(f"<think>Perhaps.\n{HERMES}", finish="length") == [""]


@pytest.mark.parametrize("finish", ["stop", "length"])
def test_no_prefix_of_a_call_runs_with_other_arguments(finish):
    def holds(case):
        prefixes = (outcomes(read(case[0][:end], finish=finish)) for end in range(len(case[0])))
        return all(call in (REFUSED, *case[1:]) for calls in prefixes for call in calls)

    assert failing(CALLS, holds) == []


def test_no_markup_is_passed_on_while_a_call_is_written():
    assert failing(CALLS, lambda case: streamed(case[0])[0] == "") == []


def same_however_it_comes(text, pieces):
    early, result = streamed(pieces)
    return result == streamed([text])[1] and (result[0].startswith(early) or result[0] == early.rstrip())


def test_a_reply_reads_the_same_letter_by_letter():
    assert failing(ALL, lambda text: same_however_it_comes(text, text)) == []


@given(
    st.lists(st.tuples(st.sampled_from([*ALL, PROSE, "\n", " "]), st.integers(0, 400)), max_size=6), st.integers(1, 9)
)
def test_any_jumble_reads_the_same_in_any_pieces(parts, size):
    text = "".join(part[: end or None] for part, end in parts)
    assert same_however_it_comes(text, [text[start : start + size] for start in range(0, len(text), size)])


@pytest.mark.parametrize(
    "text",
    [
        "Plain prose.\nMore, where a < b, in <b>bold</b> and [a link](x).",
        "Code:\n```python\ndef f(x):\n    return {'name': x}",
        '```json\n{"name": "handrail", "version": "1.0", "private": true',
        '{"rooms": [{"name": "Oak", "floor": 1',
    ],
)
def test_prose_and_code_are_passed_on_at_once(text):
    assert streamed(text)[0] == text


@pytest.mark.parametrize("size", [7, 10**6])
@pytest.mark.parametrize(
    "unit",
    ["<tool_call>", "<think>", '{"name": ', "[list_rooms(", "e.g. <function=f><parameter=a>", "```\n<function=f>", W],
)
def test_the_work_grows_with_the_length_and_no_faster(unit, size, monkeypatch):
    def counted(cursor, tools):
        start, markup = cursor.position, original(cursor, tools)
        looked.append(cursor.position - start)
        return markup

    looked, original, text = [], scanning.read_markup, unit * 400
    monkeypatch.setattr(scanning, "read_markup", counted)
    monkeypatch.setattr(unclear, "read_markup", counted)
    streamed([text[start : start + size] for start in range(0, len(text), size)])
    unclear.shows_call(text, Toolset(SCHEMAS), Quotations([ToolMessage(text, tool_call_id="a")]))
    assert sum(looked) <= 20 * len(text)
