"""What comes with governor: its own code, and the examples, schemas and evidence."""

import os
from functools import cache
from pathlib import Path

from governor import __version__
from governor.seal.digests import digest_of, digest_of_file

PACKAGE = Path(__file__).resolve().parent.parent
_CODE = (".py", ".html", ".js", ".css")


def shipped() -> Path:
    """Return the folder of the shipped files: in the package for a wheel, or else the checkout."""
    bundled = PACKAGE / "shipped"
    return bundled if bundled.is_dir() else PACKAGE.parent


@cache
def governor_pin() -> str:
    """Return the version, and a digest of the code and templates that are running."""
    root = f"{PACKAGE}/"
    names = []
    for parent, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name not in ("__pycache__", "shipped")]
        prefix = parent.removeprefix(root)
        names += [os.path.join(prefix, name) for name in files if name.endswith(_CODE)]
    listing = "".join(f"{digest_of_file(root + name)} {name}\n" for name in sorted(names))
    return f"{__version__} {digest_of(listing.encode())}"
