"""all-MiniLM-L6-v2 on a real Ollama, through Ollama's own API and through OpenAI's."""

import os

import pytest

from handrail.tools.builtin.retrieval.search_documents import search_documents
from support.documents import files, pdf
from support.ollama import ollama_server

pytestmark = pytest.mark.model
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FILES = [
    "config.json",
    "modules.json",
    "1_Pooling/config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "model.safetensors",
]
TEXTS = {
    "1.txt": "Staff are entitled to thirty days of paid leave per annum.",
    "2.txt": "The automobile must be taken to the garage for an oil change in March.",
    "3.txt": "Bake the dough for twenty minutes, until the crust is golden.",
    "4.txt": "Either party may terminate this lease with three months' notice.",
    "5.txt": "Ticket QX-4471 was closed by the night shift.",
    "6.txt": "Ticket QX-4417 was closed by the day shift.",
}
PARAPHRASES = {
    "How much vacation do employees get?": "1.txt",
    "car maintenance": "2.txt",
    "bread recipe": "3.txt",
    "cancel the rental contract": "4.txt",
    "doctor's advice for a headache": "7.pdf",
}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    from huggingface_hub import hf_hub_download
    from ollama import Client

    with ollama_server(tmp_path_factory.mktemp("ollama")) as host, Client(host) as client:
        # Through the API, since `ollama create` leaves out the files in subfolders.
        blobs = {name: client.create_blob(hf_hub_download(MODEL, name)) for name in FILES}
        # Or Ollama starts a thread for each core of the machine, and they wait for each other.
        threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        client.create("minilm", files=blobs, parameters={"num_thread": threads})
        yield host


@pytest.fixture(autouse=True)
def documents(host, write, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", host)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{host}/v1")
    write(TEXTS | {"7.pdf": pdf("The physician recommends rest and aspirin against migraine.")})


@pytest.mark.parametrize("provider", ["ollama", "openai"])
def test_a_paraphrase_is_found_and_so_is_an_exact_number(provider):
    search = search_documents.using(embeddings=f"{provider}:minilm")
    assert not any(files(search_documents(query)) for query in PARAPHRASES)
    assert {query: files(search(query))[0] for query in PARAPHRASES} == PARAPHRASES
    assert [files(search(query))[0] for query in ("QX-4471", "QX-4417")] == ["5.txt", "6.txt"]


def test_a_model_that_is_not_there_is_named_beside_the_hits():
    result = search_documents.using(embeddings="ollama:absent")("dough")
    assert files(result) == ["3.txt"]
    assert '"absent" not found' in result
