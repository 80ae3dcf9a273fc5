"""JSON Merge Patch (RFC 7396)."""

from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, Field, create_model

from fieldwise.values import Schema


def merged(target: Any, patch: Any) -> Any:
    """Apply a JSON Merge Patch. Null removes a field, so a setting goes back to its default."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        else:
            result[name] = merged(result.get(name), value)
    return result


def patch_model(model: type[BaseModel]) -> type[Schema]:
    """Make a model with the same fields, any of which may be left out or null, at every depth.

    The result of a patch is checked whole.
    """
    fields: dict[str, Any] = {
        name: (_patchable(field.rebuild_annotation()) | None, Field(None, description=field.description))
        for name, field in model.model_fields.items()
    }
    return create_model(f"{model.__name__}Patch", __base__=Schema, **fields)


def _patchable(kind: Any) -> Any:
    origin = get_origin(kind)
    parts = get_args(kind)
    if origin is None and isinstance(kind, type) and issubclass(kind, BaseModel):
        return patch_model(kind)
    if origin in (Union, UnionType):
        return Union[*map(_patchable, parts)]
    if origin is Annotated and get_origin(parts[0]) is dict:
        return _patchable(parts[0])
    return origin[parts[0], _patchable(parts[1]) | None] if origin is dict else kind
