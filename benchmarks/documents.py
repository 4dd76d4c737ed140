"""Times `search_documents` on a made-up workspace: python benchmarks/documents.py [--files 10000] [--embeddings NAME]

Of 100 files, 90 are text, 5 PDF, 3 Word and 2 Excel. Each has 500 words, drawn by Zipf's law from 60,000.
"""

import argparse
import itertools
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from handrail.tools.builtin.retrieval import database
from handrail.tools.builtin.retrieval.search_documents import search_documents
from support.documents import excel, files, pdf, word

chance = random.Random(1)
SYLLABLES = [first + vowel + last for first in "bdfghklmnprstw" for vowel in "aeiou" for last in ["", *"nrl"]]
WORDS = ["".join(chance.choices(SYLLABLES, k=chance.randint(2, 4))) for _ in range(60_000)]
WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def some_words(count):
    return " ".join(chance.choices(WORDS, cum_weights=WEIGHTS, k=count))


def fill(workspace, count):
    for number in range(count):
        lines, kind = [some_words(10) for _ in range(50)], number % 100
        path = workspace / f"{number // 100}" / f"{number}"
        path.parent.mkdir(parents=True, exist_ok=True)
        if kind < 90:
            path.with_suffix(".txt").write_text("\n".join(lines))
        elif kind < 95:
            path.with_suffix(".pdf").write_bytes(pdf("\n".join(lines[:25]), "\n".join(lines[25:])))
        elif kind < 98:
            word(*lines).save(path.with_suffix(".docx"))
        else:
            excel(Sheet=[line.split() for line in lines]).save(path.with_suffix(".xlsx"))


def timed(search, query):
    began = time.perf_counter()
    return search(query), time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--embeddings")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, patch.object(database, "data_folder", lambda: Path(folder, "data")):
        fill(workspace := Path(folder, "work").resolve(), options.files)
        search = search_documents.using(workspace=workspace, embeddings=options.embeddings)
        calls = [timed(search, some_words(3))]
        while "Search again" in calls[-1][0]:
            calls.append(timed(search, some_words(3)))
        assert "failed" not in calls[-1][0], calls[-1][0]
        print(f"First index of {options.files} files: {sum(s for _, s in calls):.1f} s in {len(calls)} searches")
        print(f"Size of the index: {database.index_path(workspace).stat().st_size / 1e6:.0f} MB")
        unchanged = [timed(search, some_words(3))[1] for _ in range(21)]
        print(f"Nothing changed: median {statistics.median(unchanged):.3f} s, slowest {max(unchanged):.3f} s")
        changed = []
        for number in range(11):
            (workspace / "0" / "0.txt").write_text(f"marker{number} {some_words(500)}")
            result, seconds = timed(search, f"marker{number}")
            assert files(result)[0] == "0/0.txt"
            changed.append(seconds)
        print(f"One file changed: median {statistics.median(changed):.3f} s")


if __name__ == "__main__":
    main()
