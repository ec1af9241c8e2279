"""The four picture formats that browsers and judges take: PNG, JPEG, GIF and WebP."""

import re
import zlib
from collections.abc import Iterator

_SIGNATURES = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)",
    re.DOTALL,
)
_PNG_NOTES = (b"tEXt", b"zTXt", b"iTXt", b"tIME", b"eXIf")
_PNG_BYTES_TRIED = 1 << 20
_JPEG_NOTES = (0xE1, 0xED, 0xFE)
_JPEG_SCAN = b"\xff\xda"
_JPEG_END = b"\xff\xd9"
_GIF_END = b"\0;"


def picture_type(start: bytes) -> str | None:
    """Return the MIME type of the picture that starts with these bytes, if it is one."""
    found = _SIGNATURES.match(start)
    return f"image/{found.lastgroup}" if found else None


def is_damaged(picture: bytes) -> bool:
    """Return whether the picture is cut short or fails its own checksums.

    Its pixels are not decoded.
    """
    mime = picture_type(picture)
    if mime == "image/png":
        return _is_damaged_png(picture)
    if mime == "image/jpeg":
        # A thumbnail in the header has an end of its own.
        rest = picture[2 + sum(map(len, _jpeg_header(picture))) :]
        return _JPEG_END not in rest.partition(_JPEG_SCAN)[2]
    if mime == "image/gif":
        return _GIF_END not in picture[-1024:]
    return len(picture) < 8 + int.from_bytes(picture[4:8], "little")


def without_metadata(picture: bytes) -> bytes:
    """Return a PNG or a JPEG without its comments and dates, and any other picture as it is.

    A JPEG keeps its Exif, which says which way is up.
    """
    mime = picture_type(picture)
    if mime == "image/png":
        chunks = (chunk for chunk in _png_chunks(picture) if chunk[4:8] not in _PNG_NOTES)
        return picture[:8] + b"".join(chunks)
    if mime == "image/jpeg":
        header = list(_jpeg_header(picture))
        kept = (part for part in header if part[1] not in _JPEG_NOTES or part[4:8] == b"Exif")
        return picture[:2] + b"".join(kept) + picture[2 + sum(map(len, header)) :]
    return picture


def _png_chunks(picture: bytes) -> Iterator[bytes]:
    """Yield each chunk whole: four bytes of length, four of type, its data, and four of checksum."""
    start = 8
    while start < len(picture):
        end = start + 12 + int.from_bytes(picture[start : start + 4])
        yield picture[start:end]
        start = end


def _is_damaged_png(picture: bytes) -> bool:
    pixels = []
    for chunk in _png_chunks(picture):
        kind = chunk[4:8]
        is_essential = kind[:1].isupper()  # A viewer passes over any other chunk that is damaged.
        if is_essential and zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:]):
            return True
        if kind == b"IDAT":
            pixels.append(chunk[8:-4])
        if kind == b"IEND":
            try:
                return not zlib.decompressobj().decompress(b"".join(pixels), _PNG_BYTES_TRIED)
            except zlib.error:
                return True
    return True


def _jpeg_header(picture: bytes) -> Iterator[bytes]:
    """Yield each segment that comes before the pixels."""
    start = 2
    while start + 4 <= len(picture) and picture[start] == 0xFF:
        if picture[start : start + 2] in (_JPEG_SCAN, b"\xff\xff"):
            return
        end = start + 2 + int.from_bytes(picture[start + 2 : start + 4])
        yield picture[start:end]
        start = end
