"""Documents that the usual libraries write read as their readers would see them."""

import io
import random
import tempfile
import zipfile
from datetime import date, datetime, time
from pathlib import Path

import docx
import openpyxl
import pptx
import pypdf
import pytest
import xlsxwriter
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from openpyxl.comments import Comment
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from governor.trial.converter import __main__ as converter
from governor.trial.converter import package
from tests.support import documents


def converted(kind, data):
    """The converter's files, as text by name."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "results").mkdir()
        (folder / "file").write_bytes(data)
        converter.convert(kind, folder / "file", folder / "results")
        return {part.name: part.read_text(errors="replace") for part in folder.glob("results/*")}


def lines(kind, data):
    parts = converted(kind, data)
    assert parts.keys() == {"text", "strings"}, parts.get("problem")
    return parts["text"].splitlines()


def saved(document):
    data = io.BytesIO()
    document.save(data)
    return data.getvalue()


def written(fill):
    """A workbook by XlsxWriter. `fill` gets it and its first sheet."""
    data = io.BytesIO()
    with xlsxwriter.Workbook(data) as book:
        fill(book, book.add_worksheet("Costs"))
    return data.getvalue()


def edited(data, part, *replacements):
    with zipfile.ZipFile(io.BytesIO(data)) as old:
        parts = {name: old.read(name) for name in old.namelist()}
    for before, after in replacements:
        assert before in parts[part]
        parts[part] = parts[part].replace(before, after)
    return documents.zipped(parts)


def totals(book, sheet):
    sheet.write_row("A1", [30, 40, "=SUM(A1:B1)"])


def test_a_sheet_is_a_grid_with_its_comments_and_what_is_hidden_is_marked():
    def fill(book, sheet):
        sheet.write_row("A1", ["Item", "a|b", "two\r\nlines"])
        sheet.write_row("A7", ["Tea", None, True])
        sheet.write_string("Z7", "=1+1")
        sheet.write_comment("A7", "Too dear")
        sheet.merge_range("A8:B8", "Total")
        sheet.set_column("B:B", None, None, {"hidden": True})
        sheet.set_row(6, None, None, {"hidden": True})
        chart = book.add_chart({"type": "bar"})
        chart.add_series({"values": "=Costs!$C$1:$C$7"})
        book.add_chartsheet("Plot").set_chart(chart)
        book.add_worksheet("Notes").very_hidden()

    assert lines("xlsx", written(fill)) == [
        "## Sheet Costs",
        "|  | A | B (hidden) | C | Z |",
        "| 1 | Item | a\\|b | two↵lines |  |",
        '| 7 (hidden) | Tea |  | TRUE | "=1+1" (text) |',
        "| 8 | Total |  |  |  |",
        "Merged cells: A8:B8",
        "Comment on A7: Too dear",
        "## Chart sheet Plot",
        "[chart: barChart, Costs!$C$1:$C$7]",
        "## Sheet Notes (hidden)",
    ]


@pytest.mark.parametrize("mode", ["auto", "manual"])
def test_xlsxwriter_calculates_nothing(mode):
    def fill(book, sheet):
        book.set_calc_mode(mode)
        totals(book, sheet)
        sheet.write_formula("A2", "=C1*2", None, 140)
        sheet.write_array_formula("B2:C2", "{=A1:B1*2}")

    *_, first, second = lines("xlsx", written(fill))
    assert first == "| 1 | 30 | 40 | =SUM(A1:B1) (not calculated) |"
    assert second.count("not calculated") == 3 and "→ 140" in second and "0 |" not in second


def test_openpyxl_calculates_nothing():
    book = openpyxl.Workbook()
    book.active.append([30, "=A1*2"])
    book.active["B1"].comment = Comment("Twice", "Ana")
    assert lines("xlsx", saved(book))[2:] == [
        "| 1 | 30 | =A1*2 (not calculated) |",
        "Comment on B1: Twice",
    ]


@pytest.mark.parametrize(
    ("program", "value", "is_doubted"), [("xl", 0, False), ("Calc", 70, False), ("Calc", 0, True)]
)
def test_a_calculated_formula_shows_its_value(program, value, is_doubted):
    """LibreOffice calls itself Calc. It drops the request to calculate, and may keep the zeros."""
    name = (b'appName="xl"', f'appName="{program}"'.encode())
    data = edited(written(totals), "xl/workbook.xml", (b' fullCalcOnLoad="1"', b""), name)
    data = edited(data, "xl/worksheets/sheet1.xml", (b"<v>0</v>", b"<v>%d</v>" % value))
    _, _, row, *notes = lines("xlsx", data)
    assert row.endswith(f"=SUM(A1:B1) → {value} |") and bool(notes) == is_doubted


@pytest.mark.parametrize("from_1904", [False, True])
@pytest.mark.parametrize(
    ("value", "code", "text"),
    [
        (date(2026, 3, 1), "mm-dd-yy", "2026-03-01"),
        (datetime(2026, 3, 1, 18), "m/d/yy h:mm", "2026-03-01 18:00:00"),
        (time(12), "h:mm", "12:00:00"),
        (1e99, "mm-dd-yy", "1e+99"),
        (1.5, "[h]:mm:ss", "1.5"),
        (0.25, "0%", "0.25"),
        (90, '[Red]0 "days"', "90"),
    ],
)
def test_a_cell_reads_as_what_its_format_makes_of_it(from_1904, value, code, text):
    book = openpyxl.Workbook()
    if from_1904:
        book.epoch = CALENDAR_MAC_1904
    book.active["A1"] = value
    book.active["A1"].number_format = book.active["B1"].number_format = code
    assert lines("xlsx", saved(book))[-1] == f"| 1 | {text} (format {code}) |"


def test_a_long_sheet_is_cut_and_leaves_room_for_the_next():
    def fill(book, sheet):
        sheet.write_column("A1", [f"{number} {'é' * 500}" for number in range(2000)])
        book.add_worksheet("Summary").write("A1", "The end")

    parts = converted("xlsx", written(fill))
    assert "cut" in parts and "broken" not in parts and len(parts["text"].encode()) < 400_000
    assert "| 1 | 0 é" in parts["text"] and "[cut: " in parts["text"]
    assert parts["text"].endswith("| 1 | The end |\n")


def test_scattered_cells_do_not_make_a_huge_grid():
    def fill(book, sheet):
        for step in range(3000):
            sheet.write(step * 300, step * 5, step)

    parts = converted("xlsx", written(fill))
    assert "cut" in parts and 10_000 < len(parts["text"]) < 400_000


@pytest.mark.parametrize("kind", ["docx", "xlsx"])
def test_what_unpacks_past_the_limit_keeps_its_start(kind, monkeypatch):
    monkeypatch.setattr(package, "_EXPANDED_BYTES", 100_000)
    filler = b"<x/>" * 50_000
    if kind == "docx":
        last = b"</w:document>"
        data = edited(documents.docx("Rent"), "word/document.xml", (last, filler + last))
    else:
        data = edited(
            documents.xlsx(""), "xl/worksheets/sheet1.xml", (b"</row>", b"</row>" + filler)
        )
    parts = converted(kind, data)
    assert parts.keys() == {"text", "cut"}
    assert "Rent" in parts["text"] and parts["text"].endswith("[cut]\n")


def test_word_loses_nothing_that_changes_a_meaning():
    def element(xml):
        return parse_xml(f"<w:x {nsdecls('w', 'm')}>{xml}</w:x>")[0]

    document = docx.Document()
    paragraph = document.add_paragraph("Pages 10")
    paragraph._p.append(element("<w:r><w:noBreakHyphen/><w:t>20 of 10</w:t></w:r>"))
    paragraph.add_run("3").font.superscript = True
    paragraph.add_run("old").font.strike = True
    parts = "<m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den>"
    document.add_paragraph()._p.append(element(f"<m:oMath><m:f>{parts}</m:f></m:oMath>"))
    row = document.add_table(1, 3).rows[0]
    for cell, text in zip(row.cells, ("Name", "Ana", "Due"), strict=True):
        cell.text = text
    wrapped = row.cells[1]._tc
    control = element("<w:sdt><w:sdtContent/></w:sdt>")
    wrapped.addprevious(control)
    control[0].append(wrapped)
    blank = "<w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent><w:r><w:t>Date</w:t></w:r></w:sdtContent>"
    document.add_paragraph()._p.append(element(f"<w:sdt>{blank}</w:sdt>"))
    document.add_comment(paragraph.runs[0], "Check this")
    *body, comment = lines("docx", saved(document))
    assert body == [
        "Pages 10-20 of 10^(3)[struck out: old]",
        "(1)/(2)",
        "| Name | Ana | Due |",
        "[placeholder: Date]",
        "## Comments",
    ]
    assert comment.endswith("Check this")


def deck():
    presentation = pptx.Presentation()
    for title in ("Shown", "Spare"):
        slide = presentation.slides.add_slide(presentation.slide_layouts[5])
        slide.shapes.title.text = title
    slide.element.set("show", "0")
    slide.notes_slide.notes_text_frame.text = "If asked"
    return saved(presentation)


def test_a_hidden_slide_is_marked():
    expected = ["## Slide 1", "Shown", "## Slide 2 (hidden)", "Spare", "Notes: If asked"]
    assert lines("pptx", deck()) == expected


def pdf(pages, password=None):
    writer = pypdf.PdfWriter()
    page = pypdf.PdfReader(io.BytesIO(documents.pdf("Hello", "me"))).pages[0]
    for _ in range(pages):
        writer.add_page(page)
    if password:
        writer.encrypt(password)
    data = io.BytesIO()
    writer.write(data)
    return data.getvalue()


def test_a_long_pdf_is_cut_and_a_locked_one_is_not_broken():
    parts = converted("pdf", pdf(501))
    assert "cut" in parts and parts["text"].endswith("## Page 500\nHello\n[cut]\n")
    locked = converted("pdf", pdf(1, password="sesame"))
    assert "problem" in locked and "broken" not in locked


BROKEN = {
    "cut short": ("docx", lambda: saved(docx.Document())[:5000]),
    "blank document": ("docx", lambda: saved(docx.Document())),
    "blank workbook": ("xlsx", lambda: saved(openpyxl.Workbook())),
    "no slides": ("pptx", lambda: saved(pptx.Presentation())),
    "another kind": ("docx", deck),
    "a plain zip": ("pptx", lambda: documents.zipped({"a.txt": "a"})),
    "unescaped text": ("docx", lambda: documents.docx("R&D")),
    "a lost string": ("xlsx", lambda: documents.xlsx('<c t="s"><v>9</v></c>')),
    "the older format": ("xlsx", lambda: b"\xd0\xcf\x11\xe0" + bytes(600)),
    "half a PDF": ("pdf", lambda: pdf(1)[:200]),
    "no pages": ("pdf", lambda: pdf(0)),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_says_how(name):
    kind, make = BROKEN[name]
    parts = converted(kind, make())
    assert "broken" in parts and parts["problem"].startswith("It is ")


@pytest.mark.parametrize("part", ["word/styles.xml", "[Content_Types].xml"])
@pytest.mark.parametrize("is_kept", [True, False])
def test_a_document_is_broken_by_a_part_that_holds_no_text(part, is_kept):
    document = docx.Document()
    document.add_paragraph("Price")
    with zipfile.ZipFile(io.BytesIO(saved(document))) as sound:
        parts = {name: sound.read(name) for name in sound.namelist()}
    parts[part] = parts[part][:200]
    if not is_kept:
        del parts["[Content_Types].xml"]
    found = converted("docx", documents.zipped(parts))
    assert "broken" in found and found["text"] == "Price\n"


def test_damage_is_found_or_harmless_and_is_never_the_converters_fault():
    sound = written(totals)
    text = converted("xlsx", sound)["text"]
    directory = sound.index(b"PK\1\2")
    chance = random.Random(1)
    found = 0
    for _ in range(150):
        data = bytearray(sound)
        data[chance.randrange(directory)] ^= 1 << chance.randrange(8)
        parts = converted("xlsx", data)
        assert "broken" in parts or parts["text"] == text, parts
        found += "broken" in parts
    assert found > 10
