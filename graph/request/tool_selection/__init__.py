"""Selects the tools for a request when an agent has too many to send them all.

From 28 tools on, a set that would fill more than 60% of a known context counts as too many as well. The order is:

- The tool that `tool_choice` names, and `search_tools`.
- Those that the model has called or found in this turn, or that a skill names.
- Built-in and pinned tools. They leave at least a quarter of the room to the tools in use and the best matches.
- Up to 13 matches for the user's message.
- Those that the system prompt names. A name that is one plain word counts only in backticks.

New tools are appended, so that a provider's prompt cache holds. A full offer drops what the turn does not need,
except the three tools called last. Only a skill's result brings in another tool.

A match adds two scores: BM25F over Snowball stems and letter trigrams, and the static vectors of WordLlama (MIT).
Each clause of a message is also ranked alone. German is put into English by the model-written `glossary.txt`.
"""
