"""Holds a request to Google's discovery document: its path, parameters, field mask and body."""

import json
import re
from collections.abc import Iterator
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qsl, unquote

from .recording import Request, Resource

JSON_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
}
INTEGER_FORMATS = ("int32", "int64", "uint32", "uint64")


class Discovery:
    def __init__(self) -> None:
        document = files("googleapiclient") / "discovery_cache/documents/bigquery.v2.json"
        self.document: Resource = json.loads(document.read_text(encoding="utf-8"))
        methods = [method for group in self.document["resources"].values() for method in group["methods"].values()]
        self.routes = [(self._route(method), method) for method in methods]

    def _route(self, method: Resource) -> re.Pattern[str]:
        # A segment may hold only what needs no escaping in a URL, and escapes.
        literals = re.split(r"\{\w+\}", self.document["basePath"] + method["flatPath"])
        return re.compile(method["httpMethod"] + " " + r"((?:[\w.~-]|%[0-9A-F]{2})+)".join(literals), re.ASCII)

    def method(self, request: Request) -> Resource | None:
        line = f"{request.verb} {request.url.partition('?')[0]}"
        return next((method for route, method in self.routes if route.fullmatch(line)), None)

    def faults(self, request: Request) -> list[str]:
        """Every way in which the request departs from the document."""
        method = self.method(request)
        if method is None:
            return [f"no method is {request.verb} {unquote(request.url)}"]
        found = list(self._parameters(method, request.url.partition("?")[2]))
        if "request" in method:
            found += self._value(method["request"], request.body, "body", nullable=request.verb == "PATCH")
        elif request.body is not None:
            found.append("takes no body")
        return [f"{method['id']}: {fault}" for fault in found]

    def _parameters(self, method: Resource, query: str) -> Iterator[str]:
        known = {**self.document["parameters"], **method.get("parameters", {})}
        for name, text in parse_qsl(query, keep_blank_values=True):
            spec = known.get(name)
            if spec is None or spec["location"] != "query":
                yield f"no parameter {name}"
            elif name == "fields":
                yield from self._mask(method.get("response", {}), text)
            else:
                typed = spec["type"] != "string" and re.fullmatch(r"true|false|\d+", text)
                yield from self._value(spec, json.loads(text) if typed else text, name, nullable=False)

    def _resolve(self, spec: Resource) -> Resource:
        schema: Resource = self.document["schemas"][spec["$ref"]] if "$ref" in spec else spec
        return schema

    def _field(self, spec: Resource, name: str) -> Resource | None:
        spec = self._resolve(spec)
        if "items" in spec:
            return self._field(spec["items"], name)
        field: Resource | None = spec.get("properties", {}).get(name, spec.get("additionalProperties"))
        return field

    def _mask(self, response: Resource, mask: str) -> Iterator[str]:
        """A mask that names an unknown field makes Google refuse the whole call."""
        scopes, current = [response], response
        for token in re.findall(r"[(),]|[^(),/]+", mask):
            if token == "(":
                scopes.append(current)
            elif token == ")":
                scopes.pop()
            elif token == ",":
                current = scopes[-1]
            elif (field := self._field(current, token)) is None:
                yield f"the reply has no field {token}"
                return
            else:
                current = field

    def _value(self, spec: Resource, value: Any, place: str, *, nullable: bool) -> Iterator[str]:
        spec = self._resolve(spec)
        if spec["type"] == "any" or (value is None and nullable):
            return
        if type(value) not in JSON_TYPES[spec["type"]]:
            yield f"{place} must be of type {spec['type']}, not {value!r}"
        elif isinstance(value, dict):
            for name, inner in value.items():
                if (field := self._field(spec, name)) is None:
                    yield f"no field {place}.{name}"
                else:
                    yield from self._value(field, inner, f"{place}.{name}", nullable=nullable)
        elif isinstance(value, list):
            for inner in value:
                yield from self._value(spec["items"], inner, f"{place}[]", nullable=False)
        elif value not in spec.get("enum", [value]):
            yield f"{place} cannot be {value!r}"
        elif spec.get("format") in INTEGER_FORMATS and not _is_int64(str(value)):
            yield f"{place} must be an {spec['format']}, not {value!r}"


def _is_int64(text: str) -> bool:
    return bool(re.fullmatch(r"-?\d+", text)) and -(2**63) <= int(text) < 2**63
