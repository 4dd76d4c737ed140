"""The features that a model's server may lack. The graph keeps each promise without them."""

from typing import Literal

Feature = Literal[
    "tools",
    "tool choice",
    "tools with reasoning",
    "strict",
    "grammar",
    "images",
    "streams",
    "stream usage",
    "responses",  # OpenAI's Responses API
    "loose order",  # roles that do not take turns, and call ids of any form
    "provider fields",
    "replies without reasoning",
]
