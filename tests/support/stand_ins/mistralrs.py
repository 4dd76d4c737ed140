"""Stands in for mistral.rs in a worker. Words in the prompt decide what it does, and it logs to the model's folder."""

import itertools
import json
import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace

ChatCompletionRequest = SimpleNamespace
Which = SimpleNamespace(Plain=SimpleNamespace)
ModelDType = SimpleNamespace(F32="f32", Auto="auto")


class Runner:
    def __init__(self, which, **options):
        self.folder = Path(which.model_id)
        if which.from_uqff:
            self.folder = Path((self.folder / which.from_uqff[0]).read_text())
        if which.write_uqff:
            Path(which.write_uqff).write_text(which.model_id)
        self.log("quantise" if which.write_uqff else "load")
        if which.write_uqff and (deadlock := next(self.folder.glob("deadlock*"), None)):
            deadlock.unlink()
            time.sleep(600)
        while (self.folder / "slow").exists():
            time.sleep(0.01)

    def log(self, event, **details):
        with (self.folder / "log").open("a") as file:
            print(json.dumps({"event": event, "pid": os.getpid(), **details}), file=file)

    def tokenize_text(self, text, *options):
        return text.split()

    def max_sequence_length(self):
        return 10_000

    def send_chat_completion_request(self, request):
        prompt = request.messages[0]["content"]
        self.log("cache" if hasattr(request, "max_tokens") else "request", prompt=prompt)
        if "FILL" in prompt:
            limits = sys.modules["handrail.models.local.runner"]
            limits._MIN_GROWTH = limits._MAX_GROWTH = float("-inf")
        if "CRASH" in prompt:
            os._exit(1)
        if "HANG" in prompt:
            sys.modules["__main__"]._GRACE = 0.1
            time.sleep(600)
        if hasattr(request, "max_tokens"):
            return iter(())
        if hasattr(request, "grammar"):
            return self.stream(itertools.chain(['{"a": "}', '"}'], itertools.repeat(" ")))
        if "LOOP" in prompt and "repeating itself" not in prompt:
            return self.stream(itertools.repeat("and so on, "))
        return self.stream(["Hello."])

    def stream(self, texts):
        for text in texts:
            yield chunk(text, None)
            time.sleep(0.0001)
        yield chunk("", "stop")


def chunk(text, finish):
    return SimpleNamespace(choices=[SimpleNamespace(delta=SimpleNamespace(content=text), finish_reason=finish)])
