"""What the coding CLIs share: a pinned program, a login, a launch, and the reply that follows."""

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from governor.agents.cli_network import network_variables, proxy_passwords
from governor.agents.cli_retries import Retries, Retry
from governor.agents.protocol import Adapter, Reply, Request, cut_short, unspent
from governor.agents.sandbox.box import Box, passed_through
from governor.agents.sandbox.cleanup import end_strays
from governor.agents.sandbox.process import Exit
from governor.agents.sandbox.toolchains import find_program, program_pin, search_path
from governor.agents.transcript import Ending, Transcript
from governor.agents.waiting import MOST_SECONDS, Waiting
from governor.model.agent import Agent
from governor.model.calls import Treatment
from governor.model.errors import InputError
from governor.model.text import one_line

_VERSION = re.compile(r"^[\w -]*\d\.\d[\w .()+-]*$", re.MULTILINE)


class CliInput(NamedTuple):
    """The last arguments of one launch, and its stdin."""

    arguments: Sequence[str]
    stdin: str


class Login(NamedTuple):
    """One way to pay. `source` is a variable's name, or else says where the login is saved.

    A login that the CLI reads from a file of its own has no `key`.
    """

    source: str
    key: str | None


class CodingAgent(Adapter):
    """The base of the adapters for Claude Code, Codex and opencode."""

    title: str  # The CLI's name in messages.
    subscriptions: Mapping[str, str] = {}  # The name of each subscription, by its login's source.

    def __init__(self, agent: Agent, base: Path, words: dict[str, str]) -> None:
        super().__init__(agent, base, words)
        self._first_pins: dict[str, str] | None = None

    # What each CLI supplies.

    def arguments(self) -> list[str]:
        """Return the arguments that are the same in every trial."""
        raise NotImplementedError

    def start(self, request: Request) -> Reply:
        """Write the trial's settings, and call `launch`."""
        raise NotImplementedError

    def cli_input(self, request: Request, conversation: str | None) -> CliInput:
        """Return the input that starts the task, or resumes a conversation that was broken off."""
        raise NotImplementedError

    def parse_retry(self, line: bytes) -> Retry | None:
        """Return the retry that a line of the CLI's output announces, if any."""
        raise NotImplementedError

    def read(self, request: Request) -> Transcript:
        """Read what the CLI has written in the trial's box."""
        raise NotImplementedError

    def login_variables(self) -> Sequence[str]:
        """Return the variables that may hold a login, the preferred one first."""
        raise NotImplementedError

    def missing_login(self) -> str | None:
        """Return the message for a user with no login, or None if the plan needs none."""
        raise NotImplementedError

    def listable_skills(self, request: Request) -> set[str]:
        """Return the arm's skills that the CLI lists if it has found them."""
        return set(request.skills)

    def native(self, program: Path) -> Path:
        """Return the file that does the work, for a program that only launches another."""
        return program

    # Logins.

    def available_logins(self) -> list[Login]:
        """Return the logins that this machine has. The first one pays."""
        return logins_in_environment(*self.login_variables())

    def paying_login(self) -> Login | None:
        """Return the one login that trials are given, or None if there is none."""
        return next(iter(self.available_logins()), None)

    def logins(self) -> dict[str, str]:
        """Return the secrets in the login variables and in the proxy's address."""
        return proxy_passwords() | keys_in_environment(*self.login_variables())

    def subscription(self) -> str | None:
        """Return the name of the subscription that would pay, or None if the login is a key."""
        login = self.paying_login()
        return self.subscriptions.get(login.source) if login else None

    def notes(self) -> Iterator[str]:
        """Say which login will pay, if there are several."""
        sources = [login.source for login in self.available_logins()]
        if len(sources) > 1:
            payer, *others = sources
            yield f"{self.title} has several logins: {payer} will pay, and not {' or '.join(others)}"

    def ready(self) -> None:
        """Raise InputError if a login is needed and missing. A script may bring its own."""
        if self.paying_login() is not None:
            return
        message = self.missing_login()
        if message and not self.is_script:
            raise InputError(message)

    # The program.

    @property
    def _program_name(self) -> str:
        return self.agent.executable or self.agent.kind

    @property
    def program(self) -> Path:
        """The CLI's executable."""
        return find_program(self._program_name, self.base)

    @property
    def is_script(self) -> bool:
        """Whether a wrapper or a stand-in is in the CLI's place."""
        return _is_script(self.native(self.program.resolve()))

    def pins(self) -> dict[str, str]:
        """Return the program's digest and version."""
        program = self.program
        native = self.native(program.resolve())
        status = native.stat()
        stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        pins = dict(_pins(program, native, stamp))
        if self._first_pins is None:
            self._first_pins = pins
        return pins

    def invocation(self) -> str:
        """Return the command line that every trial starts with."""
        return shlex.join([self._program_name, *self.arguments()])

    # One call.

    def call(self, request: Request) -> Reply:
        """Find the programs of the arm's servers and hooks, and start the trial."""
        tools = request.box.seen(request.box.tools)
        try:
            added = request.added.placed(tools, lambda word: str(find_program(word, self.base)))
        except InputError as error:
            return unspent("infrastructure", str(error), fatal=True)
        return self.start(replace(request, added=added))

    def launch(self, request: Request, env: Mapping[str, str], *arguments: str) -> Reply:
        """Run the CLI with this one trial's variables and arguments, and return its reply."""
        try:
            if self.pins() != self._first_pins:
                raise InputError(f"{self._program_name} was replaced during the run")
            argv = [str(self.program), *self.arguments(), *arguments]
        except InputError as error:
            return unspent("infrastructure", str(error), fatal=True)
        from_plan = passed_through(self.agent.env + self.agent.secrets)
        env = from_plan | network_variables(self.agent.base_url) | dict(env)
        listable = self.listable_skills(request)  # Before the agent can edit their files.
        ended, transcript = self._run_and_resume(request, argv, env)
        return _reply(request, ended, transcript, listable)

    def _run_and_resume(
        self, request: Request, argv: list[str], env: Mapping[str, str]
    ) -> tuple[Exit, Transcript]:
        """Run the CLI. If it gives up on a busy provider, wait, and resume its conversation."""
        box = request.box
        waiting = Waiting(request.backoff, box.stop)
        conversation = None
        seconds_used = 0.0
        while True:
            cli_input = self.cli_input(request, conversation)
            retries = Retries(self.parse_retry, request.backoff)
            ended = box.launch(
                [*argv, *cli_input.arguments],
                seconds=request.seconds - seconds_used,
                stdin=cli_input.stdin,
                env=env,
                programs=[Path(argv[0]), *_added_programs(request)],
                watch=retries,
                append=conversation is not None,
            )
            if ended.seconds is not None:
                seconds_used += ended.seconds
                ended = replace(ended, seconds=seconds_used)
            transcript = self.read(request)
            if retries.halted:
                transcript.ending = _ending_when_halted(transcript, retries.too_long)
                return ended, transcript
            was_busy = transcript.ending is not None and transcript.ending.busy
            if not (ended.cause == "exit" and was_busy and transcript.resumable):
                return ended, transcript
            waiting.seconds += retries.waited
            if not waiting.wait(None):
                if box.stop.is_set():
                    ended = replace(ended, cause="stopped")
                return ended, transcript
            conversation = transcript.conversation


def keys_in_environment(*names: str) -> dict[str, str]:
    """Return those of the variables that are set and not blank, without surrounding space."""
    return {name: key.strip() for name, key in passed_through(names).items() if key.strip()}


def logins_in_environment(*names: str) -> list[Login]:
    """Return a login for each of the variables that is set."""
    return [Login(name, key) for name, key in keys_in_environment(*names).items()]


def _added_programs(request: Request) -> list[Path]:
    """Return the programs of the arm's servers and hooks, by their paths outside the sandbox."""
    box = request.box
    outside = (word.replace(box.seen(box.tools), str(box.tools)) for word in request.added.programs)
    return [Path(word) for word in outside if os.path.isabs(word)]


def _reply(request: Request, ended: Exit, transcript: Transcript, listable: set[str]) -> Reply:
    box = request.box
    ending = _ending(ended, transcript, box)
    finished = ending.outcome == "finished"
    answer = box.captures / "answer"
    answer.write_bytes((transcript.answer or "").encode(errors="replace"))
    if finished:
        for hook in request.added.hooks:
            if hook.always_runs:  # So one that left no trace did not load.
                transcript.arrived.setdefault(hook.label, False)
    details = [f"{label} did not load" for label, ok in transcript.arrived.items() if not ok]
    if ending.detail:
        details.append(ending.detail)
    workspace = box.seen(box.work) + "/"
    return Reply(
        outcome=ending.outcome,
        detail="; ".join(details),
        fatal=ending.fatal,
        exit_status=ended.status,
        seconds=ended.seconds,
        answer=None if ending.outcome == "infrastructure" else answer,
        usage=transcript.usage,
        usd=transcript.usd,
        model=transcript.model,
        conversation=transcript.conversation,
        loaded=_was_loaded(request, transcript, finished=finished),
        commands=tuple(transcript.commands),
        actions=tuple(action.replace(workspace, "") for action in transcript.actions),
        treatment=_treatment(request, listable, transcript),
        reply=ending.reply,
    )


def _ending(ended: Exit, transcript: Transcript, box: Box) -> Ending:
    """Return how the call ended: by how its process was cut short, or else by its events."""
    cut = cut_short(ended)
    if cut:
        outcome, detail = cut
        return Ending(outcome, detail, fatal=ended.cause == "unlaunched")
    if transcript.ending:
        return transcript.ending
    if ended.status == 0 and transcript.answer is not None:
        return Ending("finished")
    if transcript.conversation is None:
        why = f"it did not start (exit status {ended.status}): {box.last_error()}"
        return Ending("infrastructure", why, fatal=True)
    return Ending("agent_failure", f"it ended with no result (exit status {ended.status})")


def _ending_when_halted(transcript: Transcript, too_long: bool) -> Ending:
    """Return the ending of a CLI that was stopped in its retries.

    An answer that came before it could be stopped counts, unless it was the model's second try.
    """
    fault = transcript.retrying or Ending("infrastructure", "the provider stayed busy")
    ending = transcript.ending
    if fault.outcome == "infrastructure" and ending and ending.outcome == "finished":
        return ending
    if too_long:
        why = f"{fault.detail}; the wait would be over {MOST_SECONDS} seconds"
        return fault._replace(detail=why, fatal=True)
    return fault


def _was_loaded(request: Request, transcript: Transcript, *, finished: bool) -> bool | None:
    """Return whether the agent used the arm's skills or additions, or None if that is unknown."""
    if not request.skills and not request.added.labels:
        return None
    if transcript.loaded or request.force:
        return True
    if finished and not transcript.unobserved:
        return False
    return None


def _treatment(request: Request, listable: set[str], transcript: Transcript) -> Treatment | None:
    """Return whether the arm reached the agent. It has arrived when every part is known to have."""
    skills = _skills_treatment(request, listable, transcript)
    additions = request.added.labels
    if skills in ("absent", "leaked") or not additions:
        return skills
    if not all(transcript.arrived.values()):
        return "absent"
    skills_arrived = skills == "arrived" or not request.skills
    if skills_arrived and additions <= transcript.arrived.keys():
        return "arrived"
    return None


def _skills_treatment(
    request: Request, listable: set[str], transcript: Transcript
) -> Treatment | None:
    if transcript.listed is None or not (request.skills or request.foreign):
        return None
    if transcript.listed & request.foreign:
        return "leaked"
    # A skill that is in the prompt has arrived, whether or not the CLI lists it.
    quoted = {name for name, text in request.skills.items() if text.strip() in request.prompt}
    unlisted = request.skills.keys() - transcript.listed - quoted
    if unlisted & listable:
        return "absent"
    return "arrived" if transcript.loaded or not unlisted else None


def _is_script(file: Path) -> bool:
    with file.open("rb") as opened:
        return opened.read(2) == b"#!"


@cache
def _pins(program: Path, native: Path, stamp: tuple[int, ...]) -> dict[str, str]:
    """Return a program's pins. Its 300 MB are hashed again only when its `stamp` has changed."""
    return {
        "executable": program_pin(native),
        "version": _version(program, optional=_is_script(native)),
    }


def _version(program: Path, *, optional: bool) -> str:
    """Return the version that a program prints, or "unknown".

    A script need not know --version, and what it prints instead can differ each time.
    """
    with tempfile.TemporaryDirectory() as home:
        try:
            result = subprocess.run(
                [program, "--version"],
                cwd=home,
                env={"PATH": os.pathsep.join(search_path()), "HOME": home},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=15 if optional else 60,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            end_strays(home)
            if optional and isinstance(error, subprocess.TimeoutExpired):
                return "unknown"
            raise InputError(f"{program.name} --version failed: {error}") from None
    if result.returncode and not optional:
        why = one_line(result.stderr, 300) or f"exit status {result.returncode}"
        raise InputError(f"{program.name} --version failed: {why}")
    version = _VERSION.search(result.stdout[:1000])
    return one_line(version[0], 100) if version else "unknown"
