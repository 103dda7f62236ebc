"""The base of every group of keys in a user's file: what its keys mean, and how one overrides another."""

import ast
import inspect
import textwrap
import types
from collections.abc import Iterator, Mapping, Sequence
from enum import EnumType
from itertools import pairwise
from typing import Annotated, Any, Self, TypeVar, Union, cast, get_args, get_origin

from pydantic import BaseModel, ConfigDict, GetJsonSchemaHandler, ValidationInfo, field_validator

from fleetmem.inventory.problems import KeyPath


class Section(BaseModel):
    """Give each field a description, as a docstring below it: the schema and the reference show it.

    A validator's ValueError is shown as it is, so it says what is wrong, then the remedy.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        hide_input_in_errors=True,
        defer_build=True,
    )

    @classmethod
    def default(cls) -> Self:
        """Without building a validator, which every command would pay for."""
        return cast(Self, cls.model_construct())

    @field_validator("*", mode="before")
    @classmethod
    def _choice_in_any_case(cls, value: object, field: ValidationInfo) -> object:
        choices = bare_type(cls.model_fields[str(field.field_name)].annotation)
        if isinstance(value, str) and isinstance(choices, EnumType):
            return next(
                (each for each in map(str, choices.__members__.values()) if each == value.lower()), value
            )
        return value

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        schema = handler(core_schema)
        properties = handler.resolve_ref_schema(schema)["properties"]
        for name, description in descriptions(cls).items():
            if field := cls.model_fields.get(name):
                properties[field.alias or name]["description"] = description
        return schema


def bare_type(annotation: Any) -> Any:
    """Without `Annotated` and `| None`."""
    if get_origin(annotation) in (Annotated, Union, types.UnionType):
        return bare_type(next(part for part in get_args(annotation) if part is not type(None)))
    return annotation


def is_section(annotation: Any) -> bool:
    return (
        get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel)
    )


def keys_at(model: type[BaseModel], path: KeyPath) -> list[str]:
    """The keys that the section at `path` may hold."""
    held: Any = model
    for part in path:
        if is_section(held) and part in held.model_fields:
            held = bare_type(held.model_fields[part].annotation)
        elif get_args(held):
            held = bare_type(get_args(held)[-1 if get_origin(held) is dict else 0])
        else:
            return []
    return list(held.model_fields) if is_section(held) else []


def overlay(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """`over` wins key by key, at every depth."""
    merged = dict(base)
    for key, value in over.items():
        both_nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = overlay(base[key], value) if both_nested else value
    return merged


def leaves(tree: Mapping[str, Any], above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each value that is no mapping, with the keys that lead to it."""
    for key, value in tree.items():
        yield from leaves(value, (*above, key)) if isinstance(value, dict) else [((*above, key), value)]


def attribute_docstrings(owner: type) -> Iterator[tuple[str, str]]:
    """Python keeps no docstring of a field or of an enum's member, so they are read from the source."""
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(owner))).body
    for statement, below in pairwise(ast.iter_child_nodes(definition)):
        match statement, below:
            case ast.AnnAssign(ast.Name(name)) | ast.Assign([ast.Name(name)]), ast.Expr(
                ast.Constant(str(text))
            ):
                yield name, inspect.cleandoc(text)


def descriptions(model: type[BaseModel]) -> dict[str, str]:
    """By field name. pydantic can read them too, but only at import, which every command would pay for."""
    found: dict[str, str] = {}
    for owner in reversed(model.__mro__):
        if issubclass(owner, BaseModel) and owner is not BaseModel:
            found.update(attribute_docstrings(owner))
    return found | {
        name: field.description for name, field in model.model_fields.items() if field.description
    }


SectionT = TypeVar("SectionT", bound=Section)


def overridden(
    base: SectionT, overrides: Mapping[str, SectionT], host: str, groups: Sequence[str]
) -> SectionT:
    """Groups apply in the order that the host lists them, and its own name last."""
    for label in (*groups, host):
        if label in overrides:
            base = _merged(base, overrides[label])
    return base


def _merged(base: SectionT, over: SectionT) -> SectionT:
    given = {name: getattr(over, name) for name in over.model_fields_set}
    nested = {name: _merged(getattr(base, name), v) for name, v in given.items() if isinstance(v, Section)}
    return base.model_copy(update=given | nested)
