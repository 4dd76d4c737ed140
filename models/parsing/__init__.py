"""Finds the calls in a reply, in whatever form the model wrote them. `formats.py` lists the forms.

They are those of Hermes, Qwen, SmolLM, ReAct, Llama, Mistral, Gemma, gpt-oss, GLM, DeepSeek, Kimi and LFM, and plain
JSON or Python with literal arguments. The tests use model-written, model-labelled replies in these forms.

Structure decides what is a call, so the rules are the same in every language:

- A reply that holds only calls is a call. So is a call in a family's tags beside prose, or at the end of a thought
  that was never closed, but such a write always asks.
- A reply is unclear if it has an untagged call beside prose, a tagged one in quotation or code, or one from the
  user's own text. Nothing runs, and the model is asked once whether it meant a call. That takes a step, and no retry.
- A call that repeats a tool's result or piped text is an answer. A call in a finished thought is ignored, and so is a
  result that the model invents after its call. Calls in the provider's own field win over any in the text.
- If the model's LangChain profile has `tool_calling` true and `open_weights` false, untagged text is an answer.

These faults are repaired, and listed in the call's `repairs`:

- A name's case, separators or affixes, if exactly one tool matches. A name is never guessed by likeness.
- Python literals, unquoted keys, trailing commas, comments, code blocks, a surplus bracket, and arguments that are
  encoded as a string or wrapped in `arguments`. Whole objects one after another become one call each.
- A value written as a string where the schema allows none, and an enum value in the wrong case.
- An empty optional argument that the schema does not allow, and an empty unknown argument.

Any other fault goes back to the model, and a cut-off call is never completed. Valid calls of the same reply go
ahead. Arguments may nest 64 levels deep. In a stream, text that may be a call is held back for about 300 characters.

A reply is stopped once it repeats exactly for 3,000 characters and five times. Equal rows pass if a recent message
gives their count (a quarter more, up to 100,000 characters), and otherwise up to 12,000 at the second attempt. A
loop that varies its words, or that the server does not stream, ends only at the server's token limit.

To add a format, add a row to `MARKERS`, `FORMATS`, `THOUGHTS` or `CONTROL` in `formats.py`, and an example to
`CALLS` in `tests/support/reply_texts.py`.
"""
