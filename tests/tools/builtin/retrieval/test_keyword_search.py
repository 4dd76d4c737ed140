import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from handrail.testing import call
from handrail.tools import ToolError, read_file
from handrail.tools.builtin.retrieval.search_documents import search_documents
from support.documents import excel, files, hits, pdf, word

TEXTS = {
    "a": "The invoices were paid late by three companies.",
    "b": "Die Häuser in der Müllerstraße werden verkauft.",
    "c": "Die Kündigungsfrist beträgt drei Monate.",
    "d": "Der Antrag auf Urlaub geht an Frau Köhler.",
    "e": "Wir haben das Paket gestern geliefert.",
    "f": "Order RE-2024-0815 of the café.",
    "g": "Order RE-2024-0816, and 0815 pens.",
    "h": "東京の会議は月曜日です",
    "notes/Packing list": "Socks and a hat.",
}


def test_a_word_is_found_in_its_other_forms(write):
    write(TEXTS)
    wanted = {
        "a": ["invoice", "Which company?"],
        "b": ["Haus", "haeuser", "MUELLERSTRASSE", "Straße", "verkaufen", "Ha\u0308user"],
        "c": ["Frist", "Wann kann ich kündigen?", "Kündigungsfristen", "Monat", "gekündigt"],
        "d": ["Urlaubsantrag", "Urlaubsanträge", "Koehler"],
        "e": ["liefern", "Lieferung", "Paketlieferung Pakete"],
        "f": ["RE-2024-0815", "cafe"],
        "h": ["会議"],
        "notes/Packing list": ["what to pack"],
    }
    expected = {query: [name] for name, queries in wanted.items() for query in queries}
    assert {query: files(search_documents(query))[:1] for query in expected} == expected
    assert search_documents("Where is the elephant?").startswith("Nothing was found in the files.")


def test_all_words_beat_one_rare_word_and_a_word_beats_its_compounds(write):
    write({f"{n}.txt": f"Bericht {n} über anderes" for n in range(9)} | {"rare": "Zebra Zebra Zebra"})
    write({"all": "Der Bericht über das Zebra, mit Anhang", "compound": "Zebrastreifen"})
    assert files(search_documents("Zebra Bericht"))[0] == "all"
    assert files(search_documents("Zebra")) == ["rare", "all", "compound"]


def test_a_hit_names_the_page_that_read_file_takes(workspace, write):
    filler = "Nothing of note happens in this line.\n" * 600
    write({"a.pdf": pdf("one", "", "The walrus"), "b.txt": (filler + "The walrus").encode("utf-16")})
    word(filler, "The walrus").save(workspace / "c.docx")
    excel(A=[["one"]], B=[["The walrus"]]).save(workspace / "d.xlsx")
    found = hits(search_documents("walrus"))
    assert sorted(found) == [("a.pdf", 3), ("b.txt", 3), ("c.docx", 2), ("d.xlsx", 2)]
    assert all("The walrus" in read_file(*hit) for hit in found)


def test_rows_come_with_the_names_of_their_columns(workspace, write):
    rows = [["Stock"], ["Item", "Price"], *([f"item{n}", f"{n},50"] for n in range(200))]
    write({"a.csv": "\r\n".join(map(";".join, rows))})
    excel(A=rows).save(workspace / "b.xlsx")
    result = search_documents("item150")
    assert "[a.csv, page 1]\nItem;Price\n" in result
    assert "[b.xlsx, page 1]\n| Item | Price |\n" in result


def test_a_result_is_short_and_one_file_does_not_fill_it(write):
    write({"long": "walrus walrus and so on. " * 500, "short": "A walrus, among many other animals of the sea."})
    result = search_documents("walrus")
    assert files(result) == ["long", "long", "long", "short", "long"]
    assert len(result) < 3500
    assert "More passages match" in result


@pytest.mark.parametrize("query", ["", " * ", "a" * 3000])
def test_a_query_without_words_says_what_to_try(workspace, query):
    with pytest.raises(ToolError, match="Give a few words"):
        search_documents(query)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(['"', "*", "NOT", "NEAR(", "german:", "-", "'", "\0", "\ud800"]) | st.text(max_size=4)))
def test_no_query_is_read_as_syntax(workspace, noise):
    if not (workspace / "a").exists():
        (workspace / "a").write_text("walrus")
    assert files(search_documents(" ".join(["walrus", *noise]))) == ["a"]


def test_a_model_goes_from_a_hit_to_its_page(write, agent):
    write({"lease.pdf": pdf("Cover", "The deposit is 900 euros.")})
    turns = call("search_documents", query="deposit"), call("read_file", path="lease.pdf", page="2"), "900 euros."
    run = agent(*turns, tools=[search_documents, read_file]).run("How high is the deposit?")
    assert [message.text for message in run.messages if message.type == "tool"] == [
        "[lease.pdf, page 2]\nThe deposit is 900 euros.",
        "[Page 2]\nThe deposit is 900 euros.\n[Page 2 of 2.]",
    ]
