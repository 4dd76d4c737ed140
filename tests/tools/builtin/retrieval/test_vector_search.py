import pytest
from langchain_core.embeddings import Embeddings

from handrail.tools import ToolError
from handrail.tools.builtin.retrieval import hybrid_search
from handrail.tools.builtin.retrieval.search_documents import search_documents
from support.documents import files
from support.processes import free_port

TEXTS = {"a": "The car is red.", "b": "The dog is loud.", "c": "Part X17 is sold out."}
TOPICS = [("car", "vehicle"), ("dog", "puppy"), ("sold", "model")]


class Topics(Embeddings):
    def __init__(self, topics=TOPICS):
        self.topics, self.embedded = topics, []

    def embed_query(self, text):
        return [float(any(word in text for word in topic)) for topic in self.topics]

    def embed_documents(self, texts):
        self.embedded += texts
        return [self.embed_query(text) for text in texts]


def test_both_rankings_count(write):
    write(TEXTS)
    search = search_documents.using(embeddings=Topics())
    assert files(search("vehicle")) == ["a"]
    assert files(search("X17")) == ["c"]
    assert files(search("loud puppy or vehicle")) == ["b", "a"]


def test_no_text_is_embedded_twice(workspace, write):
    write(TEXTS | {"copy": TEXTS["a"]})
    search = search_documents.using(embeddings=(model := Topics()))
    search("puppy")
    (workspace / "b").rename(workspace / "moved")
    write({"c": "New."})
    assert files(search("puppy")) == ["moved"]
    assert sorted(model.embedded) == sorted([*TEXTS.values(), "New."])


@pytest.mark.parametrize("topics", [TOPICS[::-1], [*TOPICS, ("cat",)]])
def test_other_weights_under_the_same_name_are_noticed(write, topics):
    write(TEXTS)
    for model, embedded in [(Topics(), 3), (Topics(topics), 3), (Topics(), 0)]:
        assert files(search_documents.using(embeddings=model)("vehicle")) == ["a"]
        assert len(model.embedded) == embedded


def test_embedding_that_takes_too_long_says_so_and_goes_on(write, monkeypatch):
    write({f"{n}.txt": f"car {n}" for n in range(20)})
    search_documents("car")
    monkeypatch.setattr(hybrid_search, "INDEXING_SECONDS", 0)
    search = search_documents.using(embeddings=Topics())
    assert "[4 passages are found only by their words so far" in search("vehicle")
    assert "so far" not in search("vehicle")


@pytest.mark.parametrize("vectors", [[], [[1.0]] * 3, [[float("nan")] * 3] * 3, None])
def test_after_useless_vectors_the_words_still_count(write, vectors):
    write(TEXTS)
    model = Topics()
    model.embed_documents = lambda texts: vectors
    result = search_documents.using(embeddings=model)("dog")
    assert files(result) == ["b"]
    assert "The embedding model failed" in result


def test_without_its_server_the_words_still_count(write, monkeypatch):
    write(TEXTS)
    monkeypatch.setenv("OLLAMA_HOST", f"http://127.0.0.1:{free_port()}")
    result = search_documents.using(embeddings="ollama:any")("dog")
    assert files(result) == ["b"]
    assert "Failed to connect to Ollama" in result


@pytest.mark.parametrize("setting", ["nomic-embed-text", "ollama:", 3])
def test_a_wrong_setting_names_the_right_ones(workspace, setting):
    with pytest.raises(ToolError, match="ollama:NAME, openai:NAME"):
        search_documents.using(embeddings=setting)("dog")
