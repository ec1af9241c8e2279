"""`init`: gives a new user something to start from."""

import os
import shutil
from pathlib import Path

from governor.formats.documents import nearest
from governor.formats.shipped import shipped
from governor.model.errors import InputError
from governor.pipeline.experiment import AnyPath


def copy_example(name: str, output: AnyPath | None = None) -> Path:
    """Copies a shipped example into a new or empty folder, by default of its own name."""
    examples = sorted(path.name for path in (shipped() / "examples").iterdir() if path.is_dir())
    if name not in examples:
        raise InputError(f'there is no example "{name}"; {nearest(name, examples)}')
    folder = Path(output or name)
    if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists; name a new or empty folder with --output")
    litter = shutil.ignore_patterns(".governor", "__pycache__")
    shutil.copytree(shipped() / "examples" / name, folder, ignore=litter, dirs_exist_ok=True)
    return folder
