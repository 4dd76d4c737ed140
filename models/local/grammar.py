"""Writes a step's JSON schema as a grammar, in llguidance's dialect of Lark.

llguidance can do that itself, but its strings allow `\\u` only for control characters. A model that starts to spell
"ä" as an escape is then forced to write garbage. Here no string has such an escape, so the letter itself is written.
"""

import json

from handrail.base.schema.walk import Schema
from handrail.base.text import to_json

_BITS = 64
_CHARACTER = r'([^"\\\x00-\x1f]|\\["\\nrt])'
# The spacing is the one that models are trained with, so that no token goes on indentation.
_RULES = rf"""
value: string | number | boolean | null | array | object
string: /"{_CHARACTER}*"/
integer: /-?(0|[1-9][0-9]*)/
number: /-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?/
boolean: "true" | "false"
null: "null"
array: "[" (value (", " value)*)? "]"
object: "{{" (string ": " value (", " string ": " value)*)? "}}"
"""


def of(schema: Schema) -> str:
    """`schema` has only the keywords of `steering.schemas`. Any text may follow it, as the worker requires."""
    rules: dict[str, str] = {}
    start = _rule(schema, rules)
    return "\n".join([rf"start: {start} /(.|\n)*/", *(f"{name}: {body}" for body, name in rules.items()), _RULES])


def _rule(schema: Schema, rules: dict[str, str]) -> str:
    """Add the schema's rule to `rules`, which maps each body to its name, and return the name."""
    if "enum" in schema:
        options = [_literal(to_json(value)) for value in schema["enum"]]
    elif "anyOf" in schema:
        options = [_rule(part, rules) for part in schema["anyOf"]]
    else:
        kinds = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        options = [_of_type(kind, schema, rules) for kind in kinds]
    return _named(" | ".join(options), rules)


def _of_type(kind: str, schema: Schema, rules: dict[str, str]) -> str:
    if kind == "string" and "maxLength" in schema:
        return f'/"{_CHARACTER}{{0,{schema["maxLength"]}}}"/'
    if kind == "array" and "items" in schema:
        item = _rule(schema["items"], rules)
        more = f"{{0,{schema['maxItems'] - 1}}}" if "maxItems" in schema else "*"
        return f'"[" ({item} (", " {item}){more}){"" if schema.get("minItems") else "?"} "]"'
    if kind == "object" and "properties" in schema:
        return _object(schema, rules)
    return kind if kind in ("string", "integer", "number", "boolean", "null", "array", "object") else "value"


def _object(schema: Schema, rules: dict[str, str]) -> str:
    """Each property at most once, or a model may repeat one for ever. If all are required, they keep their order."""
    pairs = {
        name: f'{_literal(to_json(name))} ": " {_rule(part, rules)}' for name, part in schema["properties"].items()
    }
    required = [pairs.pop(name) for name in list(pairs) if name in schema["required"]]
    free = ['string ": " value'] if schema["additionalProperties"] else []
    if not pairs and not free:
        return '"{" ' + ' ", " '.join(required) + ' "}"'
    # A rule's parameter has a bit for each property that has been written. Those beyond its width go unchecked.
    listed = [*required, *pairs.values()]
    rest = f"rest{len(rules)}"
    members = [f"{pair} {rest}::set_bit({bit}) %if bit_clear({bit})" for bit, pair in enumerate(listed[:_BITS])]
    members += [f"{pair} {rest}::_" for pair in [*listed[_BITS:], *free]]
    end = '"}"' + (f" %if is_ones([0:{min(len(required), _BITS)}])" if required else "")
    # A comma after the last property would leave the model no token to write, and the engine would fail.
    unless_full = "" if free or len(listed) > _BITS else f" %if not(is_ones([0:{len(listed)}]))"
    rules[" | ".join(members)] = f"{rest}_member::_"
    rules[f'{end} | ", " {rest}_member::_{unless_full}'] = f"{rest}::_"
    return f'"{{" {rest}_member::0' + ("" if required else ' | "{" "}"')


def _named(body: str, rules: dict[str, str]) -> str:
    return rules.setdefault(body, f"rule{len(rules)}")


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
