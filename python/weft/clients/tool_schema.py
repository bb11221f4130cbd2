"""A tool's JSON schema, from its type hints and its Google-style docstring, as in transformers."""

import inspect
import re
import types
import typing
from typing import Any

from .functions import Function, FunctionError

TYPE_NAMES = {int: "integer", float: "number", str: "string", bool: "boolean", type(None): "null"}
SECTION = r"(?:^|\n)\s*(?:Args|Returns|Raises):"


def type_schema(hint: Any) -> dict[str, Any]:
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin is Any:
        return {}
    if origin in TYPE_NAMES:
        return {"type": TYPE_NAMES[origin]}
    if origin in (typing.Union, types.UnionType):
        options = [type_schema(each) for each in arguments if each is not type(None)]
        if len(options) == 1:
            schema = options[0]
        elif all(each.keys() == {"type"} for each in options):
            schema = {"type": sorted(each["type"] for each in options)}
        else:
            schema = {"anyOf": options}
        return schema | ({"nullable": True} if type(None) in arguments else {})
    if origin is typing.Literal:
        names = list(dict.fromkeys(TYPE_NAMES[type(each)] for each in arguments))
        return {"type": names[0] if len(names) == 1 else names, "enum": list(arguments)}
    if origin is list:
        return {"type": "array"} | ({"items": type_schema(arguments[0])} if arguments else {})
    if origin is dict and arguments:
        return {"type": "object", "additionalProperties": type_schema(arguments[1])}
    return {"type": "object"}


def section(docstring: str, title: str) -> str:
    found = re.search(rf"(?:^|\n)\s*{title}:(.*?)(?={SECTION}|\Z)", docstring, re.DOTALL)
    return found[1].strip() if found else ""


def tool_schema(function: Function) -> dict[str, Any]:
    name, docstring = getattr(function, "__name__", ""), inspect.getdoc(function)
    if not name.isidentifier() or not docstring:
        raise FunctionError(
            f"the tool {name or function!s} needs a name and a docstring, which tell the model "
            "what it does.\nDefine it with def."
        )
    hints = typing.get_type_hints(function)
    parameters = inspect.signature(function).parameters
    labels = "|".join(parameters)
    parts = re.split(rf"(?m)^\s*({labels})(?: \(.*?\))?:", section(docstring, "Args"))
    described = {
        key: " ".join(text.split()) for key, text in zip(parts[1::2], parts[2::2], strict=True)
    }
    properties = {}
    for key in parameters:
        if key not in hints or key not in described:
            raise FunctionError(
                f"the tool {name} does not describe {key} to the model.\nGive it a type hint, and "
                f'a line "{key}: ..." under "Args:" in the docstring.'
            )
        properties[key] = type_schema(hints[key]) | {"description": described[key]}
    required = [key for key, each in parameters.items() if each.default is each.empty]
    schema = {
        "name": name,
        "description": re.split(SECTION, docstring)[0].strip(),
        "parameters": {"type": "object", "properties": properties}
        | ({"required": required} if required else {}),
    }
    if "return" in hints:
        returns = section(docstring, "Returns")
        schema["return"] = type_schema(hints["return"]) | (
            {"description": returns} if returns else {}
        )
    return {"type": "function", "function": schema}
