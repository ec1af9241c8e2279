"""What comes with governor: its own code, and the examples, schemas and evidence."""

from functools import cache
from pathlib import Path

from governor import __version__
from governor.seal.digests import digest_of

PACKAGE = Path(__file__).resolve().parent.parent


def shipped() -> Path:
    """Inside the package in a wheel, and the repository's root in a checkout."""
    bundled = PACKAGE / "shipped"
    return bundled if bundled.is_dir() else PACKAGE.parent


@cache
def governor_pin() -> str:
    """The version, and a digest of the code and templates that are running."""
    files = (p for p in PACKAGE.rglob("*") if p.suffix in (".py", ".html", ".js", ".css"))
    names = sorted(path.relative_to(PACKAGE).as_posix() for path in files)
    listing = "".join(
        f"{digest_of((PACKAGE / name).read_bytes())} {name}\n"
        for name in names
        if not name.startswith("shipped/")
    )
    return f"{__version__} {digest_of(listing.encode())}"
