"""The child process that holds the weights. `engine.py` starts it and speaks JSON lines with it.

mistralrs keeps the interpreter's lock while it loads, which would freeze Ctrl-C and every other thread of the
caller. It also logs to the terminal, and takes its process down when memory runs out.
"""

import json
import os
import queue
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

_UNCACHED_TAIL = 24
"""Characters at the end of a prompt that stay out of the cache. They have to span several tokens."""


def main() -> None:
    with os.fdopen(os.dup(1), "w", encoding="utf-8", buffering=1) as replies:
        os.dup2(2, 1)  # the library's own output must not get between the replies
        requests: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        wanted: set[int] = set()
        threading.Thread(target=_listen, args=(requests, wanted), daemon=True).start()
        runner = None
        while True:
            request = requests.get()
            id = request.pop("id")
            try:
                if runner is None:
                    runner = _load(**request)
                    replies.write(json.dumps({"id": id, "finish": "stop"}) + "\n")
                elif id in wanted:
                    for piece in _generate(runner, **request):
                        if id not in wanted:
                            break  # dropping the library's stream stops it
                        replies.write(json.dumps({"id": id, **piece}) + "\n")
            except BaseException as error:  # a panic in Rust is no `Exception`
                replies.write(json.dumps({"id": id, "error": str(error)}) + "\n")


def _listen(requests: queue.SimpleQueue[dict[str, Any]], wanted: set[int]) -> None:
    for line in sys.stdin:
        request = json.loads(line)
        if "forget" in request:
            wanted.discard(request["forget"])
        else:
            wanted.add(request["id"])
            requests.put(request)
    os._exit(0)  # the parent is gone


def _load(folder: str, read: list[str] | None = None, write: str | None = None) -> Any:
    import mistralrs

    library: Any = mistralrs  # its stubs declare the variants of `Which` as unrelated classes
    # 32-bit activations are the fast ones on a CPU; the weights have 8 bits either way.
    precision = library.ModelDType.F32 if read else library.ModelDType.Auto
    with TemporaryDirectory() as scratch:
        # Prompts arrive rendered, since the library's own rendering cannot begin the model's reply for it.
        verbatim = Path(scratch, "verbatim.jinja")
        verbatim.write_text("{{ messages[0]['content'] }}")
        return library.Runner(
            library.Which.Plain(model_id=folder, from_uqff=read, write_uqff=write, dtype=precision),
            in_situ_quant=None if read else "Q8_0",
            jinja_explicit=str(verbatim),
            token_source="none",
        )


def _generate(runner: Any, prompt: str, grammar: str | None, max_tokens: int, cache: bool) -> Iterator[dict[str, Any]]:
    """On a CPU the library caches every request that ends, for good, at some 300 MB each.

    So a request with a grammar is told to go on for ever, and its caller drops it when it has seen enough.
    """
    from mistralrs import ChatCompletionRequest

    def send(text: str, **options: Any) -> Any:
        messages = [{"role": "user", "content": text}]
        request = ChatCompletionRequest(messages=messages, model="default", stream=True, temperature=0, **options)
        return runner.send_chat_completion_request(request)

    read = len(runner.tokenize_text(prompt, False, None))
    if read >= (context := runner.max_sequence_length()):
        yield {"input_tokens": read, "context": context}
        return
    if cache:
        # Without its end: a prompt that is cached to its last token is read again from its first.
        list(send(prompt[:-_UNCACHED_TAIL], max_tokens=1))
    bound = {"grammar": grammar, "grammar_type": "lark", "ignore_eos": True}
    for written, chunk in enumerate(send(prompt, **bound) if grammar else send(prompt), start=1):
        choice = chunk.choices[0]
        finish = choice.finish_reason or ("length" if written >= max_tokens else None)
        yield {"text": choice.delta.content or "", "finish": finish, "input_tokens": read}
        if finish:
            return


if __name__ == "__main__":
    main()
