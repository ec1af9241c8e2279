"""Fills in the part of Nunjucks that prompts mostly use: variables, `if`, `for` and a few filters.

Jinja parses the same syntax but prints values otherwise, so only its parser is used. No code runs.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from governor.model import limits

if TYPE_CHECKING:
    from jinja2.nodes import Node

_UNFINISHED = re.compile(r"\{%[^%\n]*$|\{\{[^}\n]*$|\{#[^#\n]*$", re.MULTILINE)
_MOST_STEPS = 100_000


def as_javascript(value: object) -> str:
    """Return a value as a JavaScript template prints it: like `String(value)`, but null is blank."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return ",".join(map(as_javascript, value))
    return _dump(value)


def _dump(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


_FILTERS: dict[str, Callable[[object], object]] = {
    "dump": _dump,
    "safe": lambda value: value,
    "trim": lambda value: as_javascript(value).strip(),
    "lower": lambda value: as_javascript(value).lower(),
    "upper": lambda value: as_javascript(value).upper(),
}


class Template:
    """Renders texts with one set of variables, and records which were `used` and which `unset`."""

    def __init__(self, variables: Mapping[str, object]) -> None:
        self._variables = dict(variables)
        self.used: set[str] = set()
        self.unset: set[str] = set()

    def render(self, text: str) -> str:
        """Return the text with its variables filled in. A ValueError names what is unsupported."""
        import jinja2

        if not re.search(r"\{[{%#]", text) or (_UNFINISHED.search(text) and "endraw" not in text):
            return text
        try:
            tree = jinja2.Environment(keep_trailing_newline=True).parse(text)
        except (jinja2.TemplateSyntaxError, RecursionError):
            raise ValueError("a template that cannot be parsed") from None
        pieces: list[str] = []
        size = 0
        for piece in self._pieces(tree.body, self._variables):
            pieces.append(piece)
            size += len(piece)
            if size > limits.TEXT_BYTES or len(pieces) > _MOST_STEPS:
                raise ValueError("a template that grows too large")
        return "".join(pieces)

    def _pieces(self, body: list["Node"], scope: Mapping[str, object]) -> Iterator[str]:
        from jinja2 import nodes

        yield ""  # A loop that prints nothing counts towards the limit too.
        for node in body:
            match node:
                case nodes.Output():
                    yield from (as_javascript(self._value(each, scope)) for each in node.nodes)
                case nodes.If():
                    branches = (node, *node.elif_)
                    taken = (each.body for each in branches if self._is_true(each.test, scope))
                    yield from self._pieces(next(taken, node.else_), scope)
                case nodes.For(target=nodes.Name(name=name), test=None, else_=[]):
                    items = self._value(node.iter, scope) or []
                    if not isinstance(items, list):
                        raise ValueError("a template that loops over no list")
                    for item in items:
                        yield from self._pieces(node.body, {**scope, name: item})
                case _:
                    raise ValueError("a template with more than variables, if and for")

    def _is_true(self, test: "Node", scope: Mapping[str, object]) -> bool:
        """Evaluate a condition as JavaScript does, where an empty list is true."""
        unset_before = set(self.unset)
        value = self._value(test, scope)
        self.unset = unset_before  # A condition may ask whether a variable is set.
        return isinstance(value, list | Mapping) or bool(value)

    def _value(self, node: "Node", scope: Mapping[str, object]) -> object:
        from jinja2 import nodes

        match node:
            case nodes.TemplateData(data=value) | nodes.Const(value=value):
                return value
            case nodes.Name(name="env" | "loop" | "_conversation" as name) if name not in scope:
                raise ValueError(f"a template that reads {name}")
            case nodes.Name(name=name):
                if name in scope:
                    self.used.add(name)
                else:
                    self.unset.add(name)
                return scope.get(name)
            case nodes.Not():
                return not self._is_true(node.node, scope)
            case nodes.Getattr(attr=key) | nodes.Getitem(arg=nodes.Const(value=key)):
                inner = self._value(node.node, scope)
                if isinstance(inner, list) and isinstance(key, int) and key < len(inner):
                    return inner[key]
                if inner is None or isinstance(inner, Mapping):
                    return (inner or {}).get(key)
            case nodes.Filter(node=nodes.Node() as given, name=name, args=[]) if name in _FILTERS:
                return _FILTERS[name](self._value(given, scope))
        raise ValueError("a template with an expression or a filter that is not read")
