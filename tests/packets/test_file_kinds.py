"""A file that is empty, misnamed or a damaged picture is told from a sound one."""

import io
import random

import pytest
from PIL import Image

from governor.packets.file_kinds import identify, parse_fault
from governor.packets.pictures import is_damaged, without_metadata
from tests.support.documents import docx, pdf, png, zipped


@pytest.mark.parametrize(
    ("name", "data", "media", "is_faulty"),
    [
        ("a.DOCX", docx("a"), "docx", False),
        ("a.docx", b"# Notes", "text", True),
        ("a.docx", pdf("a", "b"), "pdf", True),
        ("a.pdf", b"\n" + pdf("a", "b"), "pdf", False),
        ("a.pdf", b"<html>", "text", True),
        ("a.pdf", docx("a"), "other", True),
        ("a.jpg", png(1), "image", True),
        ("a.png", b"<svg/>", "text", True),
        ("a.png", b"", "text", True),
        ("a.md", b"\n", "markdown", True),
        ("a.csv", docx("a"), "other", True),
        ("a.csv", "a,b".encode("utf-16"), "other", False),
        ("a.docx", "a,b".encode("utf-16"), "other", True),
        ("a.json", b"{}", "text", False),
        ("picture", png(1), "image", False),
        ("__init__.py", b"", "text", False),
    ],
)
def test_a_file_is_what_its_bytes_say(name, data, media, is_faulty):
    kind, fault = identify(name, data)
    assert (kind.media, bool(fault)) == (media, is_faulty)


@pytest.mark.parametrize(
    ("name", "data", "is_broken"),
    [
        ("a.zip", b"", True),
        ("a.zip", b"hi", True),
        ("a.zip", zipped({"a": "b"})[:-9], True),
        ("a.zip", zipped({"a": "b"}), False),
        ("a.svg", b"<svg><g>&</svg>", True),
        ("a.svg", b'<?xml version="1.0" encoding="shift_jis"?><svg/>', False),
        ("a.xml", b"<a>", True),
        ("a.json", b'{"a":', True),
        ("a.json", b'\xef\xbb\xbf{"a": 1}\r\n', False),
        ("a.json", b'{"a": "caf\xe9"}', False),
        ("a.json", b'{// why\n"a": 1}', False),
        ("tsconfig.json", b'{"a": 1,}', False),
        ("tests/bad.json", b"{", False),
    ],
)
def test_a_file_that_its_parser_refuses_is_broken(name, data, is_broken):
    kind, fault = identify(name, data)
    assert bool(fault or parse_fault(name, kind, data)) == is_broken


@pytest.mark.parametrize("kind", ["png", "jpeg", "gif", "webp"])
def test_a_picture_that_is_cut_short_is_damaged(kind):
    image = Image.frombytes("L", (16, 16), random.Random(1).randbytes(256))
    file = io.BytesIO()
    image.save(file, kind, comment=b"a note")
    data = file.getvalue()
    assert not is_damaged(data) and not is_damaged(data + b"\n")
    assert is_damaged(data[:20]) and is_damaged(data[:-30])
    assert Image.open(io.BytesIO(without_metadata(data))).tobytes() == Image.open(file).tobytes()
