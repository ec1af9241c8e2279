"""What Codex and Claude Code share: a pinned program, one launch, and one reading of it."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Mapping
from decimal import Decimal
from functools import cache
from pathlib import Path

from governor.agents.box import Box, passed_through
from governor.agents.protocol import NOTHING_USED, Adapter, Reply, Request, cut_short
from governor.agents.toolchains import find_program, program_pin, search_path
from governor.agents.transcript import Ending, Transcript
from governor.model.agent import Agent
from governor.model.errors import InputError
from governor.model.text import one_line


class CodingAgent(Adapter):
    def __init__(self, agent: Agent, base: Path, words: dict[str, str]) -> None:
        super().__init__(agent, base, words)
        self._pinned: dict[str, str] | None = None

    def arguments(self) -> list[str]:
        """What follows the program's name, in every trial alike."""
        raise NotImplementedError

    def read(self, request: Request) -> Transcript:
        raise NotImplementedError

    def native(self, program: Path) -> Path:
        """The file that does the work, where the program only launches it."""
        return program

    @property
    def _name(self) -> str:
        return self.agent.executable or self.agent.kind

    def pins(self) -> dict[str, str]:
        program = find_program(self._name, self.base)
        native = self.native(program.resolve())
        status = native.stat()
        stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        pins = dict(_pins(program, native, stamp))
        self._pinned = self._pinned or pins
        return pins

    def invocation(self) -> str:
        return shlex.join([self._name, *self.arguments()])

    def launch(self, request: Request, env: Mapping[str, str], *more: str) -> Reply:
        """`env` and `more` are the variables and arguments of this one trial."""
        box, prompt = request.box, self._prompt(request)
        try:
            if self.pins() != self._pinned:
                raise InputError(f"{self._name} was replaced during the run")
            program = find_program(self._name, self.base)
        except InputError as error:
            return Reply("infrastructure", str(error), True, usage=NOTHING_USED, usd=Decimal(0))
        ended = box.launch(
            [str(program), *self.arguments(), *more],
            seconds=request.seconds,
            stdin=prompt,
            env=passed_through(self.agent.env + self.agent.secrets) | dict(env),
            programs=[program],
        )
        told = self.read(request)
        if cut := cut_short(ended):
            ending = Ending(*cut, fatal=ended.cause == "unlaunched")
        else:
            ending = told.ending or _unfinished(told, box, ended.status)
        answer = box.captures / "answer"
        answer.write_bytes((told.answer or "").encode(errors="replace"))
        seen = told.loaded or request.force
        known = request.skills and (seen or ending.outcome == "finished")
        return Reply(
            *ending,
            exit_status=ended.status,
            seconds=ended.seconds,
            answer=None if ending.outcome == "infrastructure" else answer,
            prompt=prompt,
            usage=told.usage,
            usd=told.usd,
            model=told.model,
            conversation=told.conversation,
            loaded=seen if known else None,
            commands=tuple(told.commands),
        )

    def _prompt(self, request: Request) -> str:
        """A forced skill is quoted: `$name` and `/name` do nothing for one that the CLI dropped."""
        quoted = (
            f"Follow the skill {name}, whose files are in {self.agent.skills_folder}/{name}.\n\n"
            f"<skill>\n{text.strip()}\n</skill>\n\n"
            for name, text in request.skills.items()
        )
        return "".join(quoted) * request.force + request.prompt


def keys_in_environment(*names: str) -> dict[str, str]:
    return {name: key.strip() for name, key in passed_through(names).items() if key.strip()}


def _unfinished(told: Transcript, box: Box, status: int | None) -> Ending:
    if told.conversation is None:
        why = f"it did not start (exit status {status}): {box.last_words()}"
        return Ending("infrastructure", why, fatal=True)
    return Ending("agent_failure", f"it ended with no result (exit status {status})")


@cache
def _pins(program: Path, native: Path, stamp: tuple[int, ...]) -> dict[str, str]:
    """Hashing 300 MB again is needed only when the file's `stamp` has changed."""
    with tempfile.TemporaryDirectory() as home:
        try:
            asked = subprocess.run(
                [program, "--version"],
                cwd=home,
                env={"PATH": os.pathsep.join(search_path()), "HOME": home},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=60,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise InputError(f"{program.name} --version failed: {error}") from None
    if asked.returncode:
        why = one_line(asked.stderr, 300) or f"exit status {asked.returncode}"
        raise InputError(f"{program.name} --version failed: {why}")
    return {"executable": program_pin(native), "version": one_line(asked.stdout, 100)}
