"""A Python function as a member: its TypeScript signature, its schema, and the check of its arguments."""

import inspect
import json
from collections.abc import Callable
from typing import Any, NotRequired, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import from_json
from typing_extensions import TypedDict

from ._capability import options
from ._connection import apply
from ._errors import ItxError

_SCALARS = {"string": "string", "integer": "number", "number": "number", "boolean": "boolean", "null": "null"}
_FORMATS = {"binary": "Uint8Array", "date-time": "Date"}


class _Lenient(GenerateJsonSchema):
    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {}


def _json(value: Any) -> str | None:
    """Returns a value's JSON, if it has any that Pydantic reads: not too deep, and with no lone surrogate."""
    try:
        text = json.dumps(value, allow_nan=False)
        from_json(text)
    except (TypeError, ValueError):
        return None
    return text


class _Parameter:
    def __init__(self, name: str, hint: Any, optional: bool = False, config: ConfigDict | None = None) -> None:
        self.name, self.optional = name, optional
        # Pydantic takes no config for a class that has its own, so the type is put in a tuple.
        config = ConfigDict(arbitrary_types_allowed=True, **(config or {}))
        self._adapter: TypeAdapter[Any] = TypeAdapter(tuple[hint], config=config)
        whole = self._adapter.json_schema(schema_generator=_Lenient)
        self._definitions = whole.get("$defs", {})
        self._schema = whole["prefixItems"][0]

    def check(self, value: Any) -> Any:
        """Converts no scalar, since the function must get the value that the guards and the approver saw."""
        try:
            # Strictly, Pydantic builds a dataclass from an object only in JSON.
            if (text := _json([value])) is not None:
                return self._adapter.validate_json(text, strict=True)[0]
            return self._adapter.validate_python((value,), strict=True)[0]
        except ValidationError as error:
            faults = [f"{'.'.join(map(str, (self.name, *e['loc'][1:])))}: {e['msg']}" for e in error.errors()[:5]]
            raise ItxError("BAD_REQUEST", "; ".join(faults)) from None

    def object_schema(self) -> dict[str, Any] | None:
        """Returns the schema, if the parameter is an object of JSON."""
        schema = self._definitions.get(self._schema.get("$ref", "").rpartition("/")[2], {})
        is_json = not any(f'"format": "{name}"' in json.dumps(self._definitions) for name in _FORMATS)
        return {**schema, "$defs": self._definitions} if is_json and "properties" in schema else None

    def typescript(self) -> str:
        return _typescript(self._schema, self._definitions)

    def declaration(self) -> str:
        return f"{self.name}{'?' * self.optional}: {self.typescript()}"


def _typescript(schema: Any, definitions: dict[str, Any]) -> str:
    def of(inner: Any) -> str:
        return _typescript(inner, definitions)

    match schema:
        case {"$ref": ref}:
            # Within itself, a type is `any`.
            others = dict(definitions)
            return _typescript(others.pop(ref.rpartition("/")[2], {}), others)
        case {"const": value}:
            return json.dumps(value)
        case {"enum": values}:
            return " | ".join(map(json.dumps, values))
        case {"anyOf": choices} | {"oneOf": choices}:
            return " | ".join(dict.fromkeys(map(of, choices)))
        case {"prefixItems": items}:
            return f"[{', '.join(map(of, items))}]"
        case {"type": "array"}:
            return f"Array<{of(schema.get('items'))}>"
        case {"properties": properties}:
            members = [
                f"{name if name.isidentifier() else json.dumps(name)}{'?' * (name not in schema.get('required', ()))}"
                f": {of(member)}"
                for name, member in properties.items()
            ]
            return f"{{ {'; '.join(members)} }}"
        case {"type": "object"}:
            return f"Record<string, {of(schema.get('additionalProperties'))}>"
        case {"type": str(kind)}:
            return _FORMATS.get(schema.get("format", ""), _SCALARS.get(kind, "any"))
    return "any"


class Function:
    """Positional parameters are the arguments of a call. Keyword-only ones are one object, after those."""

    def __init__(self, function: Callable[..., Any], read_only: bool = False) -> None:
        self._function, self._read_only = function, read_only
        self.instructions = inspect.getdoc(function) or ""
        hints = get_type_hints(function, include_extras=True) if inspect.isroutine(function) else {}
        self._parameters: list[_Parameter] = []
        self._rest: _Parameter | None = None
        self._keywords: _Parameter | None = None
        fields: dict[str, Any] = {}
        required, config = False, ConfigDict(extra="forbid")
        for p in inspect.signature(function).parameters.values():
            hint, optional = hints.get(p.name, Any), p.default is not p.empty
            if p.kind is p.KEYWORD_ONLY:
                fields[p.name], required = NotRequired[hint] if optional else hint, required or not optional
            elif p.kind is p.VAR_KEYWORD:
                config["extra"] = "allow"
            elif p.kind is p.VAR_POSITIONAL:
                self._rest = _Parameter(p.name, hint)
            else:
                self._parameters.append(_Parameter(p.name, hint, optional))
        if fields or config["extra"] == "allow":
            if self._rest:
                raise ItxError("BAD_REQUEST", "a provided function cannot have both *args and keyword-only parameters")
            define: Any = TypedDict
            self._keywords = _Parameter("options", define("Options", fields), not required, config)
            if required:
                for parameter in self._parameters:
                    parameter.optional = False
            self._parameters.append(self._keywords)
        declared = [parameter.declaration() for parameter in self._parameters]
        if self._rest:
            declared.append(f"...{self._rest.name}: Array<{self._rest.typescript()}>")
        self.types = f"({', '.join(declared)}): Promise<{_Parameter('', hints.get('return', Any)).typescript()}>"

    def member(self, name: str) -> dict[str, Any]:
        only = self._parameters[0] if len(self._parameters) == 1 and not self._rest else None
        schema = only.object_schema() if only else None
        return options(
            name=name, instructions=self.instructions, types=self.types, read_only=self._read_only, schema=schema
        )

    async def call(self, args: list[Any]) -> Any:
        missing, extra = self._parameters[len(args) :], args[len(self._parameters) :]
        if (extra and not self._rest) or not all(parameter.optional for parameter in missing):
            raise ItxError("BAD_REQUEST", f"the function is {self.types}, and got {len(args)} argument(s)")
        values = [parameter.check(arg) for parameter, arg in zip(self._parameters, args, strict=False)]
        if self._rest:
            values += map(self._rest.check, extra)
        keywords = values.pop() if self._keywords and not missing else {}
        return await apply(self._function, *values, **keywords)
