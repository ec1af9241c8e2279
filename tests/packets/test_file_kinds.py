"""A file that is empty, misnamed or a damaged picture is told from a sound one."""

import io
import random

import pytest
from PIL import Image

from governor.packets.file_kinds import identify
from governor.packets.pictures import is_damaged, without_metadata
from tests.support.documents import docx, pdf, png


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


@pytest.mark.parametrize("kind", ["png", "jpeg", "gif", "webp"])
def test_a_picture_that_is_cut_short_is_damaged(kind):
    image = Image.frombytes("L", (16, 16), random.Random(1).randbytes(256))
    file = io.BytesIO()
    image.save(file, kind, comment=b"a note")
    data = file.getvalue()
    assert not is_damaged(data) and not is_damaged(data + b"\n")
    assert is_damaged(data[:20]) and is_damaged(data[:-30])
    assert Image.open(io.BytesIO(without_metadata(data))).tobytes() == Image.open(file).tobytes()
