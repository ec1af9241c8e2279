"""Holds another's plan to what the runner's own command line allows. Nothing here runs any of it."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from governor.agents.cli_network import proxies_with_logins
from governor.agents.sandbox import toolchains
from governor.agents.sandbox.bubblewrap import in_system, obstacle
from governor.freeze.additions import added_by
from governor.model.agent import Agent
from governor.model.allowed import Allowed
from governor.model.errors import InputError
from governor.model.frozen import Frozen
from governor.plans.defaults import DEFAULT_MODEL
from governor.seal.store import Objects
from governor.trial.host import HostPaths, commands_of, installed_programs, launches

_OPENAI = "api.openai.com"


def confined(objects: Objects, frozen: Frozen, allowed: Allowed) -> HostPaths:
    """Where the plan may look on this machine. Raises InputError if it asks for more."""
    _require_isolation(frozen)
    granted = {
        *(("--allow-env", name) for name in allowed.env),
        *(("--allow-mount", _absolute(path)) for path in allowed.mounts),
        *(("--allow-url", url.rstrip("/")) for url in allowed.urls),
        *(("--allow-program", _program(name)) for name in allowed.programs),
    }
    asked = dict.fromkeys(_asked(objects, frozen))
    for flag, name in asked:
        if flag == "--allow-env" and name.startswith("GOVERNOR_"):
            raise InputError(f"the plan asks for {name}, which no runner can allow")
    if lacking := [shlex.join(each) for each in asked if each not in granted]:
        raise InputError(
            "the plan asks for more of this machine than you have allowed, and its author could "
            f"keep what it gets; if you agree, add {' '.join(lacking)}"
        )
    programs = [_program(name) for name in allowed.programs]
    for role, agent in frozen.plan.agents.items():
        if agent.has_tools and (name := _launched(agent)) not in frozen.tool_places(role):
            with suppress(InputError):  # The check of the pins names a program that is absent.
                programs.append(str(toolchains.find_program(name, Path.cwd())))
    return HostPaths(str(Path.cwd()), programs=tuple(programs))


def flags_for(objects: Objects, frozen: Frozen) -> list[str]:
    """The words by which a runner allows all that the plan asks for."""
    return [word for each in dict.fromkeys(_asked(objects, frozen)) for word in each]


def refusals_ahead(frozen: Frozen) -> Iterator[str]:
    """For the author, who can still change the plan."""
    for role, agent in frozen.plan.agents.items():
        if agent.isolation == "none" and launches(frozen.plan, role):
            yield f'the runner will refuse this plan, because [{role}] has isolation = "none"'


def _require_isolation(frozen: Frozen) -> None:
    for role, agent in frozen.plan.agents.items():
        if not launches(frozen.plan, role):
            continue
        lead = "a runner needs isolation, or the plan could read its key"
        if agent.isolation == "none":
            raise InputError(
                f'{lead}, and no flag waives that; the author must take isolation = "none" out of '
                f"[{role}], and prepare again"
            )
        if why := obstacle():
            raise InputError(f"{lead}: {why}")


def _asked(objects: Objects, frozen: Frozen) -> Iterator[tuple[str, str]]:
    """Each flag that the plan needs, with its value."""
    programs = [p for command in commands_of(frozen.plan) for p in toolchains.named_in(command)]
    for role, agent in frozen.plan.agents.items():
        is_cli = "executable" in agent.traits.keys
        names = [*agent.env, *agent.secrets, *filter(None, [agent.api_key_env])]
        names += proxies_with_logins() if is_cli else []
        yield from (("--allow-env", name) for name in names)
        yield from (("--allow-mount", _absolute(path)) for path in agent.mounts)
        if agent.base_url is not None and (is_cli or _sends_key_elsewhere(agent)):
            yield "--allow-url", agent.base_url.rstrip("/")
        # These two run outside the sandbox, a CLI to tell its version.
        if agent.executable not in (None, agent.kind):
            yield "--allow-program", _program(agent.executable or "")
        if agent.traits.embedded and agent.model != DEFAULT_MODEL:
            yield "--allow-program", _program(agent.model or "")
        if (
            agent.command
            and "/" in (word := agent.command[0])
            and word not in frozen.tool_places(role)
        ):
            programs.append(Path(_absolute(word)))
    for arm in frozen.plan.arms:  # A CLI fills in ${NAME} in a remote server's address and headers.
        urls = (server.connection.url for server in added_by(objects, frozen, arm).servers)
        yield from (("--allow-url", url.rstrip("/")) for url in urls if url)
    programs += [Path(_absolute(word)) for _, word in installed_programs(frozen) if "/" in word]
    shown = toolchains.on_path() if programs else set()
    for program in (Path(os.path.normpath(path)) for path in programs if os.path.isfile(path)):
        if not in_system(program) and shown.isdisjoint([program, *program.parents]):
            yield "--allow-program", str(program)


def _sends_key_elsewhere(agent: Agent) -> bool:
    """Unless the plan names a key, a chat agent has only OpenAI's, and only for OpenAI's host."""
    url = agent.base_url or ""
    if url.rstrip("/") == f"https://{_OPENAI}/v1":
        return False
    with suppress(ValueError):
        return agent.api_key_env is not None or _OPENAI in (urlsplit(url).hostname or _OPENAI)
    return True


def _launched(agent: Agent) -> str:
    return agent.command[0] if agent.command else agent.executable or agent.kind


def _program(name: str) -> str:
    """A bare name is looked up on the runner's own PATH."""
    return _absolute(name) if "/" in name else name


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))
