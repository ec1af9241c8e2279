"""Puts an export in its place, as a folder or a zip. It replaces nothing, and is whole or absent."""

import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from governor.model.errors import InputError
from governor.runner.folders import is_occupied
from governor.seal.durable import sync
from governor.seal.files import PARTIAL, describe


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """An empty folder, whose content then becomes the target. A failure removes only what it made."""
    is_zip = target.suffix.lower() == ".zip"
    home = target.parent if is_zip else target
    with ExitStack() as undo:
        try:
            if is_zip and os.path.lexists(target):
                raise _taken(target)
            if not is_zip and is_occupied(target):
                raise InputError(f"{target} is not an empty folder, and an export replaces nothing")
            for folder in (*reversed(home.parents), home):
                if not os.path.lexists(folder):
                    folder.mkdir()
                    undo.callback(_remove_if_empty, folder)
            spare = tempfile.TemporaryDirectory(PARTIAL, ".export-", home)
        except OSError as error:
            raise InputError(f"{target}: {describe(error)}") from None
        with spare:
            (draft := Path(spare.name, "export")).mkdir()
            yield draft
            (_place_zip if is_zip else _place_folder)(draft, target, undo)
        undo.pop_all()


def _place_folder(draft: Path, target: Path, undo: ExitStack) -> None:
    """The ledger comes last: with it, half an export would pass for a damaged one."""
    for path in sorted(draft.iterdir(), key=lambda path: path.name == "ledger"):
        if os.path.lexists(place := target / path.name):
            raise _taken(place)
        path.rename(place)
        undo.callback(shutil.rmtree if place.is_dir() else os.unlink, place)


def _place_zip(draft: Path, target: Path, undo: ExitStack) -> None:
    """Uncompressed and undated, so that it is read in place and one ledger gives one zip."""
    packed = draft.with_suffix(".zip")
    with packed.open("xb") as file:
        with zipfile.ZipFile(file, "w") as archive:
            for path in sorted(filter(Path.is_file, draft.rglob("*"))):
                member = zipfile.ZipInfo(path.relative_to(draft).as_posix())
                member.file_size, member.external_attr = path.stat().st_size, 0o100644 << 16
                with path.open("rb") as source, archive.open(member, "w") as sink:
                    shutil.copyfileobj(source, sink)
                path.unlink()
        file.flush()
        sync(file.fileno())
    try:
        target.touch(exist_ok=False)  # Takes the name, unless someone else did in the meantime.
    except FileExistsError:
        raise _taken(target) from None
    undo.callback(target.unlink)
    packed.replace(target)


def _taken(path: Path) -> InputError:
    return InputError(f"{path} exists, and an export replaces nothing; choose another --output")


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
