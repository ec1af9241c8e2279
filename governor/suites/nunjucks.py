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
    """What `String(value)` gives, but for null, which a template leaves blank."""
    if isinstance(value, Mapping):
        return _dump(value)
    if isinstance(value, list):
        return ",".join(map(as_javascript, value))
    return "" if value is None else value if isinstance(value, str) else _dump(value)


def _dump(value: object) -> str:
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    return json.dumps(whole, ensure_ascii=False, separators=(",", ":"))


_FILTERS: dict[str, Callable[[object], object]] = {
    "dump": _dump,
    "safe": lambda value: value,
    "trim": lambda value: as_javascript(value).strip(),
    "lower": lambda value: as_javascript(value).lower(),
    "upper": lambda value: as_javascript(value).upper(),
}


class Template:
    """`used` and `unset` gather the names that the texts asked for."""

    def __init__(self, variables: Mapping[str, object]) -> None:
        self._variables = dict(variables)
        self.used: set[str] = set()
        self.unset: set[str] = set()

    def render(self, text: str) -> str:
        """Raises ValueError, which names what is beyond this reader."""
        import jinja2

        if not re.search(r"\{[{%#]", text) or (_UNFINISHED.search(text) and "endraw" not in text):
            return text
        try:
            tree = jinja2.Environment(keep_trailing_newline=True).parse(text)
        except (jinja2.TemplateSyntaxError, RecursionError):
            raise ValueError("a template that cannot be parsed") from None
        pieces, size = list[str](), 0
        for piece in self._pieces(tree.body, self._variables):
            pieces.append(piece)
            if (size := size + len(piece)) > limits.TEXT_BYTES or len(pieces) > _MOST_STEPS:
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
                    held = (b.body for b in (node, *node.elif_) if self._holds(b.test, scope))
                    yield from self._pieces(next(held, node.else_), scope)
                case nodes.For(target=nodes.Name(name=name), test=None, else_=[]):
                    if not isinstance(items := self._value(node.iter, scope) or [], list):
                        raise ValueError("a template that loops over no list")
                    for item in items:
                        yield from self._pieces(node.body, {**scope, name: item})
                case _:
                    raise ValueError("a template with more than variables, if and for")

    def _holds(self, test: "Node", scope: Mapping[str, object]) -> bool:
        unset = set(self.unset)
        value, self.unset = self._value(test, scope), unset
        return isinstance(value, list | Mapping) or bool(value)

    def _value(self, node: "Node", scope: Mapping[str, object]) -> object:
        from jinja2 import nodes

        match node:
            case nodes.TemplateData(data=value) | nodes.Const(value=value):
                return value
            case nodes.Name(name="env" | "loop" | "_conversation" as name) if name not in scope:
                raise ValueError(f"a template that reads {name}")
            case nodes.Name(name=name):
                (self.used if name in scope else self.unset).add(name)
                return scope.get(name)
            case nodes.Not():
                return not self._holds(node.node, scope)
            case nodes.Getattr(attr=key) | nodes.Getitem(arg=nodes.Const(value=key)):
                inner = self._value(node.node, scope)
                if isinstance(inner, list) and isinstance(key, int) and key < len(inner):
                    return inner[key]
                if inner is None or isinstance(inner, Mapping):
                    return (inner or {}).get(key)
            case nodes.Filter(node=nodes.Node() as given, name=name, args=[]) if name in _FILTERS:
                return _FILTERS[name](self._value(given, scope))
        raise ValueError("a template with an expression or a filter that is not read")
