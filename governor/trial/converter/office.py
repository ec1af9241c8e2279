"""The text of Word documents and PowerPoint slides, and of the charts in any Office file."""

from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

from .errors import BrokenError
from .package import Package, attribute, tag_of

_CHART_FACTS = 200
_CHARACTERS = {
    "tab": "\t",
    "ptab": "\t",
    "br": "\n",
    "cr": "\n",
    "noBreakHyphen": "-",
    "sym": "[symbol]",
    "drawing": "[picture]",
    "pict": "[picture]",
    "object": "[embedded object]",
    "footnoteReference": "[footnote]",
    "endnoteReference": "[endnote]",
}
# How the text inside an element is written. Without these, the fraction 1/2 would read as 12.
_WRAPPERS = {
    "ins": "[inserted: {}]",
    "num": "({})/",
    "den": "({})",
    "sup": "^({})",
    "sub": "_({})",
    "rad": "√({})",
    "d": "({})",
    "txbxContent": "[text box: {}]",
}
_NOT_SHOWN = ("pPr", "del", "moveFrom", "Fallback", "rPh")
_BLOCKS = frozenset({"p", "tr", "pic", "altChunk", *_NOT_SHOWN})
_SIDE_PARTS = ("header", "footer", "footnotes", "endnotes", "comments")


def word_lines(package: Package) -> Iterator[str]:
    """Yield a Word document's body, and then its headers, footers, notes and comments."""
    main = package.main_part("document", "word/document.xml")
    is_empty = True
    for line in _part_lines(package, main):
        is_empty = False
        yield line
    for kind in _SIDE_PARTS:
        for part in package.related(main, kind).values():
            lines = list(_part_lines(package, part))
            if lines:
                is_empty = False
                yield f"## {kind.title()}"
                yield from lines
    if is_empty:
        raise BrokenError("It is empty: the document has no text, table or picture.")


def slide_lines(package: Package) -> Iterator[str]:
    """Yield each slide of a presentation, with its notes and comments."""
    main = package.main_part("presentation", "ppt/presentation.xml")
    slides = list(package.listed(main, "sldId", ["slide"], "ppt/slides/slide{}.xml"))
    if not slides:
        raise BrokenError("It is empty: the presentation has no slides.")
    for number, (_, part) in enumerate(slides, 1):
        is_hidden = package.root(part).get("show") in ("0", "false")
        yield f"## Slide {number} (hidden)" if is_hidden else f"## Slide {number}"
        yield from _part_lines(package, part)
        for notes in package.related(part, "notesSlide").values():
            yield from (f"Notes: {line}" for line in _part_lines(package, notes))
        for comments in package.related(part, "comments").values():
            for comment in package.elements(comments, {"text", "p"}):
                yield f"Comment: {comment.text or text_of(comment)}"


def drawing_lines(package: Package, part: str) -> Iterator[str]:
    """Yield the charts, pictures and text boxes that are drawn on a sheet."""
    for drawing in package.related(part, "drawing").values():
        yield from _part_lines(package, drawing, chart_numbers=False)


def text_of(element: Element) -> str:
    """Return the text inside an element, with a mark wherever its look changes its meaning."""
    tag = tag_of(element)
    if tag in _NOT_SHOWN:
        return ""
    if tag == "t":
        return element.text or ""
    separator = " " if tag == "txbxContent" else ""
    text = _CHARACTERS.get(tag, "") + separator.join(map(text_of, element))
    if not text:
        return ""
    if tag == "r":
        return _styled(text, element.find("{*}rPr"))
    if tag == "sdt" and element.find("{*}sdtPr/{*}showingPlcHdr") is not None:
        return f"[placeholder: {text}]"
    return _WRAPPERS.get(tag, "{}").format(text)


def _styled(text: str, style: Element | None) -> str:
    """Word keeps a run's style in child elements, and PowerPoint in attributes."""
    if style is None:
        return text
    position = attribute(style.find("{*}vertAlign"), "val")
    baseline = style.get("baseline", "0")
    if position == "subscript" or baseline.startswith("-"):
        text = f"_({text})"
    elif (position == "superscript" and not text.startswith("[")) or baseline != "0":
        text = f"^({text})"
    if _is_on(style.find("{*}strike")) or style.get("strike", "noStrike") != "noStrike":
        text = f"[struck out: {text}]"
    if _is_on(style.find("{*}vanish")):
        text = f"[hidden: {text}]"
    return text


def _is_on(switch: Element | None) -> bool:
    if switch is None:
        return False
    return (attribute(switch, "val") or switch.get("val")) not in ("0", "false", "off")


def _part_lines(package: Package, part: str, chart_numbers: bool = True) -> Iterator[str]:
    yield from _block_lines(package.elements(part, _BLOCKS))
    for diagram in package.related(part, "diagramData").values():
        yield f"[diagram: {', '.join(_block_lines(package.elements(diagram, _BLOCKS)))}]"
    for chart in package.related(part, "chart").values():
        yield _chart(package.whole(chart), chart_numbers)


def _block_lines(elements: Iterable[Element]) -> Iterator[str]:
    """Yield a line for each paragraph, table row and picture in or under these elements."""
    for element in elements:
        tag = tag_of(element)
        if tag == "p":
            yield from _paragraph(element)
        elif tag == "tr":
            cells = (" ".join(_block_lines(cell)) for cell in _cells(element))
            yield f"| {' | '.join(cells)} |"
        elif tag == "pic":
            yield "[picture]"
        elif tag == "altChunk":
            yield "[embedded document]"
        elif tag not in _NOT_SHOWN:
            yield from _block_lines(element)


def _cells(row: Element) -> Iterator[Element]:
    """Yield a row's cells at any depth, since a content control may wrap one."""
    for child in row:
        if tag_of(child) == "tc":
            yield child
        else:
            yield from _cells(child)


def _paragraph(paragraph: Element) -> Iterator[str]:
    text = text_of(paragraph)
    deleted = "".join(run.text or "" for run in paragraph.iterfind(".//{*}delText"))
    if deleted:
        text += f" [deleted: {deleted}]"
    if not text:
        return
    if paragraph.find("{*}pPr/{*}numPr") is not None:
        text = f"- {text}"
    style = attribute(paragraph.find("{*}pPr/{*}pStyle"), "val")
    yield f"[{style}] {text}" if style else text


def _chart(chart: Element, with_numbers: bool) -> str:
    """Describe a chart in one line.

    A workbook's chart only repeats numbers of its cells, which may never have been calculated.
    """
    if not with_numbers:
        for numbers in chart.findall(".//{*}numCache"):
            numbers.clear()
    plots = map(tag_of, chart.iterfind(".//{*}plotArea/*"))
    facts = [plot for plot in plots if plot.endswith("Chart")]
    facts += [each.text for each in chart.iter() if each.text and tag_of(each) in ("t", "f", "v")]
    if len(facts) > _CHART_FACTS:
        facts[_CHART_FACTS:] = [f"and {len(facts) - _CHART_FACTS:,} more"]
    return f"[chart: {', '.join(facts)}]"
