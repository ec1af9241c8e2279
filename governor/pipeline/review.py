"""`review`: finds or makes the page for a packet. It needs no experiment and no key."""

from dataclasses import dataclass
from pathlib import Path

from governor.formats.output_file import require_replaceable, write_output
from governor.model import limits
from governor.model.codec import decode
from governor.model.errors import InputError
from governor.model.layout import AnyPath
from governor.model.packet import Packet
from governor.model.plan import JUDGE
from governor.review.page import review_page
from governor.seal.digests import PREFIX, digest_of
from governor.seal.user_files import read_bytes

# Where a packet may lie under the folder that was named, nearest first.
_PLACES = (
    "packet.json",
    "*/packet.json",
    "runs/*/grader/packet.json",
    "runs/*/grader/*/packet.json",
    "runs/*/grader/*/*/packet.json",
)


@dataclass(frozen=True)
class ReviewPage:
    """The page of one packet, whose digest is `packet`.

    `experiment` and `run_id` are set if the packet lies in its experiment.
    """

    page: Path
    packet: str
    reviewer: str
    items: int
    experiment: Path | None = None
    run_id: str | None = None


def page_for(packet: AnyPath) -> ReviewPage:
    """Return the page for a packet, given its folder or a file in it.

    The folder's own review.html is used if it is exactly this packet's page. Otherwise the page is
    written to the working directory, so that a page which came from elsewhere is never opened.
    """
    path = _packet_file(Path(packet))
    data = read_bytes(path, limits.PACKET_BYTES)
    try:
        parsed = decode(data, Packet)
    except ValueError as error:
        raise InputError(f"{path}: not a packet as `governor blind` wrote it: {error}") from None
    if b"\r\n" in data:
        raise InputError(f"{path}: its line endings were changed, so no verdict would match it")
    if parsed.reviewer == JUDGE:
        raise InputError(f"{path} is the model judge's packet; `governor judge` answers it")
    digest = digest_of(data)
    html = review_page(parsed, digest)
    page = path.with_name("review.html")
    if not _holds(page, html):
        page = Path(f"review-{digest.removeprefix(PREFIX)[:8]}.html")
        require_replaceable(page, "work in another folder")
        write_output(page, html)
    grader = next((f for f in path.resolve().parents if f.match("runs/*/grader")), None)
    return ReviewPage(
        page=page.resolve(),
        packet=digest,
        reviewer=parsed.reviewer,
        items=len(parsed.items),
        experiment=grader.parents[2] if grader else None,
        run_id=grader.parent.name if grader else None,
    )


def _holds(file: Path, content: bytes) -> bool:
    return file.is_file() and file.stat().st_size == len(content) and file.read_bytes() == content


def _packet_file(given: Path) -> Path:
    if not given.is_dir():
        return given.with_name("packet.json") if given.suffix in (".html", ".md") else given
    for place in _PLACES:
        found = sorted(given.glob(place))
        if found:
            break
    else:
        raise InputError(f"{given} holds no packet.json; `governor blind` makes it")
    for_people = [path for path in found if path.parent.name != JUDGE]
    candidates = for_people or found
    if len(candidates) > 1:
        choices = ", ".join(str(path.parent) for path in candidates)
        raise InputError(f"{given} holds several packets; name yours: {choices}")
    return candidates[0]
