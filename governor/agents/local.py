"""The `local` agent: a small model on this machine, loaded once, through mistral.rs."""

import importlib.metadata
import importlib.util
import os
import select
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO

import msgspec

from governor.agents.answers import answer_on_stdout
from governor.agents.local_engine import Answer, EngineRequest
from governor.agents.protocol import Adapter, Reply, Request, messages
from governor.model.agent import Usage
from governor.model.errors import InputError
from governor.seal.digests import digest_of, digest_of_file

_FILES = ["*.json", "*.safetensors", "*.jinja", "tokenizer.model"]
_LOAD_SECONDS = 900


class Local(Adapter):
    """Asks a model on this machine, one call at a time.

    The engine is a child process, so that a timeout can end it and its log stays out of sight.
    """

    _engine: subprocess.Popen[bytes] | None = None
    _lock = threading.Lock()

    @cached_property
    def _folder(self) -> Path:
        """The model's folder. A model of the hub is downloaded if the cache lacks it."""
        self.ready()
        return self._folder_on_disk() or _download(self.agent.model or "", self.agent.revision)

    def _folder_on_disk(self) -> Path | None:
        model = self.agent.model or ""
        folder = self.base / os.path.expanduser(model)
        return folder if folder.is_dir() else _cached_snapshot(model, self.agent.revision)

    def ready(self) -> None:
        """Raise InputError if the engine is not installed, or the model's folder is missing."""
        if not _is_engine_installed():
            raise InputError(
                'the embedded model needs an extra: pip install ".[local]" in a clone of governor; '
                "or choose another agent, with --agent for a skill's folder or with kind in a plan"
            )
        model = self.agent.model or ""
        if _is_path(model) and not (self.base / os.path.expanduser(model)).is_dir():
            raise InputError(f"the model folder {model} does not exist")

    def needs_download(self) -> bool:
        """Return whether the model is one of the hub's that the cache lacks."""
        if not _is_engine_installed() or _is_path(self.agent.model or ""):
            return False
        return self._folder_on_disk() is None

    def pins(self) -> dict[str, str]:
        """Return a digest of the model's files, and the engine's version."""
        files = sorted(path for pattern in _FILES for path in self._folder.glob(pattern))
        if not any(path.suffix == ".safetensors" for path in files):
            raise InputError(f"the model {self.agent.model} has no .safetensors weights")
        listing = "".join(f"{digest_of_file(path)} {path.name}\n" for path in files)
        return {
            "weights": digest_of(listing.encode()),
            "engine": f"mistralrs {importlib.metadata.version('mistralrs')}",
        }

    def destination(self) -> str:
        """Say that the prompts stay here."""
        return "no provider: the model runs on this machine"

    def invocation(self) -> str:
        """Name the model and the engine."""
        return f"{self.agent.model} in mistral.rs, on this machine"

    def call(self, request: Request) -> Reply:
        """Ask the model, after loading it if need be. The loading is not timed."""
        with self._lock:
            if self._engine is None:
                failure = self._load(request)
                if failure is not None:
                    return failure
            began = time.monotonic()
            answer = self._ask(request)
            seconds = time.monotonic() - began
        if isinstance(answer, Reply):
            return answer
        request.box.stdout.write_bytes(answer.text.encode())
        return Reply(
            outcome="finished",
            detail="cut off at max_tokens" if answer.cut else "",
            seconds=seconds,
            answer=answer_on_stdout(request.box),
            usage=Usage(answer.input_tokens, answer.output_tokens),
            model=self.agent.model,
            treatment="arrived" if request.system else None,
            reply="cut-off" if answer.cut else "whole",
        )

    def _load(self, request: Request) -> Reply | None:
        """Start the engine, and wait for its model. Return a reply only if that fails."""
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._engine = subprocess.Popen(
            [sys.executable, "-P", "-m", "governor.agents.local_engine", self._folder.absolute()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | {"RUST_BACKTRACE": "0", "HF_HUB_OFFLINE": "1", "NO_COLOR": "1"},
            start_new_session=True,
        )
        greeting = self._read_answer(request, _LOAD_SECONDS)
        if isinstance(greeting, Answer):
            return None
        if greeting.outcome == "interrupted":
            return greeting
        return Reply("infrastructure", f"the model did not load: {greeting.detail}", fatal=True)

    def _ask(self, request: Request) -> Answer | Reply:
        assert self._engine is not None and self._engine.stdin is not None
        question = EngineRequest(
            messages=messages(request),
            max_tokens=self.agent.max_tokens,
            temperature=float(self.agent.temperature or 0),
            seed=request.seed,
        )
        with suppress(BrokenPipeError):  # `_read_answer` reports an engine that has died.
            self._engine.stdin.write(msgspec.json.encode(question) + b"\n")
            self._engine.stdin.flush()
        return self._read_answer(request, request.seconds)

    def _read_answer(self, request: Request, seconds: float) -> Answer | Reply:
        """Return the engine's next answer. If none comes, end the engine and return the failure."""
        assert self._engine is not None and self._engine.stdout is not None
        failure = _wait_for_output(self._engine.stdout, request.box.stop, seconds)
        if failure is None:
            line = self._engine.stdout.readline()
            if line:
                return msgspec.json.decode(line, type=Answer)
            self._log.seek(0)
            request.box.stderr.write_bytes(self._log.read())
            failure = Reply("infrastructure", request.box.last_error(), fatal=True)
        self.close()
        return failure

    def close(self) -> None:
        """End the engine."""
        if self._engine is not None:
            self._engine.kill()
            self._engine.communicate()
            self._log.close()
            self._engine = None


def _wait_for_output(pipe: IO[bytes], stop: threading.Event, seconds: float) -> Reply | None:
    """Wait until the pipe can be read. Return a reply only on a stop or a timeout."""
    began = time.monotonic()
    while True:
        readable, _, _ = select.select([pipe], [], [], 0.05)
        if readable:
            return None
        if stop.is_set():
            return Reply("interrupted", "stopped")
        waited = time.monotonic() - began
        if waited > seconds:
            return Reply("agent_failure", "timed out", seconds=waited)


def _is_path(model: str) -> bool:
    return model.startswith((".", "/", "~"))


def _is_engine_installed() -> bool:
    return all(map(importlib.util.find_spec, ("mistralrs", "huggingface_hub")))


def _cached_snapshot(model: str, revision: str | None) -> Path | None:
    """Return the model's folder in the cache, if it is whole. The hub is not asked.

    The cache comes first, so that a later upload cannot change a prepared run.
    """
    wanted = {"config.json", "tokenizer.json", "tokenizer_config.json"}
    try:
        folder = _snapshot(model, revision, offline=True)
        index = folder / "model.safetensors.index.json"
        shards = msgspec.json.decode(index.read_bytes())["weight_map"] if index.exists() else {}
    except (OSError, ValueError):
        return None
    wanted.update(shards.values() or ["model.safetensors"])
    return folder if all((folder / name).exists() for name in wanted) else None


def _download(model: str, revision: str | None) -> Path:
    try:
        return _snapshot(model, revision, offline=False)
    except Exception as error:  # The hub's client raises the errors of several libraries.
        why = str(error).strip().partition("\n")[0]
        raise InputError(f"the model {model} is no folder, and did not download: {why}") from None


def _snapshot(model: str, revision: str | None, *, offline: bool) -> Path:
    from huggingface_hub import snapshot_download

    folder = snapshot_download(
        model,
        revision=revision,
        allow_patterns=_FILES,
        ignore_patterns=["*/*"],
        local_files_only=offline,
    )
    return Path(folder)
