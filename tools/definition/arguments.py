"""A tool's arguments: their JSON schema and their validation, from type hints or from a definition."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from inspect import Parameter
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any, Protocol

import pydantic_core
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from handrail.base.errors import SetupError, hint_of, problem_in
from handrail.tools.definition.binding import Binding

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

_MAX_PROBLEMS = 8


class InvalidArguments(ValueError):
    """The message names each faulty argument."""

    hint = ""
    """For the model alone, from a validator's `HintedError`."""

    def __init__(self, problems: Iterable[tuple[Iterable[object], str]]) -> None:
        self.problems = [(list(path), _clip_middle(text)) for path, text in islice(problems, _MAX_PROBLEMS)]
        lines = (f"{'.'.join(map(str, path)) or 'arguments'}: {text}" for path, text in self.problems)
        super().__init__("; ".join(lines))

    @classmethod
    def of(cls, error: ValidationError) -> "InvalidArguments":
        invalid = cls((each["loc"], problem_in(each)) for each in error.errors())
        raised = (each.get("ctx", {}).get("error") for each in error.errors())
        invalid.hint = next(filter(None, (hint_of(each) for each in raised if isinstance(each, Exception))), "")
        return invalid


@dataclass(frozen=True)
class ValidatedArguments:
    shown: dict[str, Any]
    """The given arguments as JSON, after every conversion. This is what a person approves."""
    values: dict[str, Any]
    """The arguments as Python values, with defaults. The function and its hooks get these."""
    passed: dict[str, Any] | None = None
    """What the function gets instead, if it converts its arguments itself."""


class Arguments(Protocol):
    schema: dict[str, Any]

    def validate(self, given: Mapping[str, Any]) -> ValidatedArguments:
        """Raises `InvalidArguments`."""


class PydanticArguments:
    """Arguments described by a pydantic model."""

    def __init__(self, model: type[BaseModel]) -> None:
        self._model = model
        self.schema = model.model_json_schema(schema_generator=_SchemaWithoutTitles)
        self.schema.pop("description", None)

    @classmethod
    def for_definition(cls, binding: Binding, owner: str) -> "PydanticArguments | None":
        """Build a model that only converts values, such as text to a date. The JSON schema says which are required."""
        hinted = {
            name: parameter.replace(default=None, annotation=parameter.annotation | None)
            for name, parameter in binding.visible.items()
            if parameter.annotation is not parameter.empty
        }
        return cls.of(hinted, {}, owner, open_ended=False) if hinted else None

    @classmethod
    def of(
        cls, parameters: Mapping[str, Parameter], descriptions: Mapping[str, str], owner: str, *, open_ended: bool
    ) -> "PydanticArguments":
        """Build the model from a function's parameters. `descriptions` come from its docstring."""
        # Fields get neutral names, since a parameter may be called `json`, `schema` or `_id`.
        fields: dict[str, Any] = {
            f"field_{index}": _field(parameter, descriptions.get(name))
            for index, (name, parameter) in enumerate(parameters.items())
        }
        config = ConfigDict(extra="allow" if open_ended else "ignore", allow_inf_nan=False)
        try:
            return cls(create_model("Arguments", __config__=config, __base__=_ByAlias, **fields))
        except PydanticUserError as error:
            raise SetupError(
                f"A parameter of {owner} has a type that JSON cannot express: {error.message.split('. ')[0]}. "
                "Use plain types, dataclasses or pydantic models."
            ) from error
        except pydantic_core.SchemaError as error:
            raise SetupError(f"A parameter of {owner} has a constraint that pydantic refuses: {error}") from error

    def validate(self, given: Mapping[str, Any]) -> ValidatedArguments:
        try:
            parsed = self._model.model_validate_json(json.dumps(given))
        except ValidationError as error:
            raise InvalidArguments.of(error) from None
        except Exception as error:  # pydantic passes on whatever else a user's validator raises
            raise InvalidArguments([((), f"{type(error).__name__}: {error}")]) from error
        fields, by_alias = self._model.model_fields, isinstance(parsed, _ByAlias)
        values = {str(field.alias) if by_alias else name: vars(parsed)[name] for name, field in fields.items()}
        dumped = parsed.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
        return ValidatedArguments(_with_omitted_fields(dumped, given), (parsed.model_extra or {}) | values)


class JsonSchemaArguments:
    """Arguments described by a JSON schema, with the function's own hints as a second step."""

    def __init__(self, schema: Any, owner: str, hints: PydanticArguments | None = None) -> None:
        from jsonschema import Draft202012Validator, SchemaError, validators

        if not isinstance(schema, Mapping) or schema.get("type", "object") != "object":
            raise SetupError(f'The parameters of {owner} must be a JSON schema with "type": "object".')
        self.schema: dict[str, Any] = {"type": "object", "properties": {}} | to_jsonable_python(schema)
        self._hints = hints
        self._dialect = validators.validator_for(self.schema, Draft202012Validator)
        try:
            self._dialect.check_schema(self.schema)
        except SchemaError as error:
            raise SetupError(f"The schema of {owner} is invalid at {error.json_path}: {error.message}") from None
        _check_references(self.schema, owner)

    @cached_property
    def _validator(self) -> "Validator":
        from jsonschema import validators
        from referencing import Registry

        dialect = validators.extend(self._dialect, {"pattern": _check_pattern})  # type: ignore[no-untyped-call]
        # Without a registry of our own, jsonschema would fetch a remote `$ref`.
        validator: Validator = dialect(self.schema, registry=Registry(), format_checker=dialect.FORMAT_CHECKER)
        return validator

    def validate(self, given: Mapping[str, Any]) -> ValidatedArguments:
        errors = list(islice(self._validator.iter_errors(dict(given)), _MAX_PROBLEMS))
        if errors:
            raise InvalidArguments((error.absolute_path, error.message) for error in errors)
        properties = self.schema["properties"].items()
        defaults = {name: p["default"] for name, p in properties if isinstance(p, dict) and "default" in p}
        values = json.loads(json.dumps(defaults | dict(given)))  # a copy, which the function may change
        if self._hints is None:
            return ValidatedArguments(dict(given), values)
        converted = self._hints.validate(values)
        shown = {name: converted.shown.get(name, value) for name, value in given.items()}
        hinted = converted.shown.keys() & converted.values.keys()
        return ValidatedArguments(shown, values | {name: converted.values[name] for name in hinted})


class _ByAlias(BaseModel):
    """Marks a model whose aliases are the names of a function's parameters."""


class _SchemaWithoutTitles(GenerateJsonSchema):
    """Leaves out titles, which only repeat the names and cost tokens in every request."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def generate(self, schema: Any, mode: Any = "validation") -> dict[str, Any]:
        result = super().generate(schema, mode)
        for part in (result, *result.get("$defs", {}).values()):
            part.pop("title", None)
        return result

    def sort(self, value: dict[str, Any], parent_key: str | None = None) -> dict[str, Any]:
        return {"type": value["type"]} | value if "type" in value else value


def _with_omitted_fields(dumped: Any, given: Any) -> Any:
    """Add back what a pydantic model excludes from its dump, since the approver has to see every argument."""
    if isinstance(dumped, dict) and isinstance(given, Mapping):
        return {name: _with_omitted_fields(value, given.get(name)) for name, value in dumped.items()} | {
            name: value for name, value in given.items() if name not in dumped
        }
    if isinstance(dumped, list) and isinstance(given, list) and len(dumped) == len(given):
        return list(map(_with_omitted_fields, dumped, given, strict=False))
    return dumped


def _check_pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Iterator[Exception]:
    """Check `pattern` as JSON Schema defines it: `$` does not match before a final newline, and `\\d` is ASCII."""
    from jsonschema import ValidationError

    strict = re.sub(r"\\.|\[(?:\\.|[^]\\])*]|\$", lambda part: r"\Z" if part[0] == "$" else part[0], pattern)
    if isinstance(instance, str) and not re.search(strict, instance, re.ASCII):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _field(parameter: Parameter, description: str | None) -> Any:
    annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
    default = parameter.default
    if isinstance(default, FieldInfo):
        annotation, default = Annotated[annotation, default], parameter.empty
    if description:
        annotation = Annotated[annotation, Field(description=description)]
    given = {} if default is parameter.empty else {"default": default}
    return Annotated[annotation, Field(alias=parameter.name, **given)]


def _check_references(schema: dict[str, Any], owner: str) -> None:
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    root = DRAFT202012.create_resource(schema)
    resolver = Registry().resolver_with_root(root)
    parts = [root]
    for part in parts:
        parts.extend(part.subresources())
        if isinstance(part.contents, dict) and (reference := part.contents.get("$ref")):
            try:
                resolver.lookup(reference)
            except Unresolvable:
                raise SetupError(
                    f"The schema of {owner} refers to {reference}, which it does not hold. Put it in $defs."
                ) from None


def _clip_middle(text: str) -> str:
    """Cut the middle out of a long message. jsonschema quotes the whole value, and names the fault last."""
    return text if len(text) <= 400 else f"{text[:100]} … {text[-300:]}"
