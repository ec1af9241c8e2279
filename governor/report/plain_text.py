"""Shows one of our own Markdown pages as plain text, for an approver at a terminal."""

from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

_UNDERLINES = {"h1": "=", "h2": "-"}
_LONGEST_UNDERLINE = 80
_WIDEST_COLUMN = 40


def plain_text(markdown: str) -> str:
    """Return the page without its Markdown syntax. Nothing in it is shortened."""
    tokens = MarkdownIt("commonmark", {"html": False}).enable("table").parse(markdown)
    blocks = SyntaxTreeNode(tokens).children
    return "\n\n".join("\n".join(_lines(block)) for block in blocks)


def _lines(block: SyntaxTreeNode) -> Iterator[str]:
    match block.type:
        case "heading":
            title = _words(block)
            yield title
            yield _UNDERLINES.get(block.tag, ".") * min(len(title), _LONGEST_UNDERLINE)
        case "bullet_list":
            for item in block.children:
                yield f"- {_words(item)}"
        case "fence":  # The margin keeps a quoted line from passing for one of the page's own.
            for line in block.content.removesuffix("\n").split("\n"):
                yield f"  | {line}".rstrip()
        case "table":
            yield from _table(block)
        case _:
            yield _words(block)


def _table(table: SyntaxTreeNode) -> Iterator[str]:
    """Yield the table's rows, aligned.

    A cell that is wider than its column pushes the rest of its row along.
    """
    row_nodes = (row for head_or_body in table.children for row in head_or_body.children)
    rows = [[_words(cell) for cell in row.children] for row in row_nodes]
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()


def _words(node: SyntaxTreeNode) -> str:
    """Return the node's text, less the invisible space that keeps @ from being a mention."""
    leaves = (leaf for leaf in node.walk() if not leaf.children and leaf.token is not None)
    words = "".join(" " if leaf.type == "softbreak" else leaf.content for leaf in leaves)
    return words.replace("@\u200b", "@")
