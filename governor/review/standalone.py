"""Builds a page that is one file: it loads nothing, and runs no script but its own."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

import msgspec

from governor.review.unseen import spelled_out

if TYPE_CHECKING:
    from jinja2 import Template


def standalone(package: str, name: str, data: object, **context: object) -> bytes:
    """Return the package's assets/NAME.html with all its styles and scripts, which get `data`."""
    style = _bundle(package, ".css")
    script = _bundle(package, ".js")
    page = _template(package, name).render(
        context,
        style=style,
        script=script,
        script_hash=_hash(script),
        # Without "<", nothing in the data can end its element or open a comment.
        data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),
    )
    return page.encode()


def _bundle(package: str, suffix: str) -> str:
    """Join the shared assets of one kind, and then the package's own in the order of their names."""
    shared = [_asset("governor.review", f"shell/{name}{suffix}") for name in ("shell", "files")]
    names = sorted(file.name for file in (files(package) / "assets").iterdir())
    return "".join([*shared, *(_asset(package, name) for name in names if name.endswith(suffix))])


@cache
def _template(package: str, name: str) -> "Template":
    """Compile a page once: that takes longer than rendering, and a set has a page for each skill."""
    import jinja2

    sources = {
        "shell": _asset("governor.review", "shell/shell.html"),
        "page": _asset(package, f"{name}.html"),
    }
    environment = jinja2.Environment(
        loader=jinja2.DictLoader(sources),
        autoescape=True,
        finalize=lambda value: spelled_out(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page")


def _asset(package: str, file: str) -> str:
    return (files(package) / "assets" / file).read_text("utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
