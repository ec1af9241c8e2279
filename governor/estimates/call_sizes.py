"""What one call may use, guessed from the sizes of what it is sent. docs/cost.md has the figures."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from governor.decision.prompts import rubric_of, system_prompt, task_of
from governor.model.agent import Agent, Usage
from governor.model.cases import Case
from governor.model.frozen import Frozen
from governor.model.skill_md import SKILL_FILE
from governor.packets.judge_sight import sight_of
from governor.packets.shown_files import PICTURES
from governor.report.wording import plain
from governor.seal.store import Objects
from governor.seal.tree import lookup
from governor.state.schedule import is_judged_singly, is_reviewed

BYTES_A_TOKEN = 4
_SHORT_ANSWER, _LONG_ANSWER = 10, 1500
_MOST_REQUESTS, _OUTPUT_A_REQUEST, _GROWTH_A_REQUEST = 12, 500, 1500
_JUDGE_INSTRUCTIONS, _A_PICTURE = 300, 1500
_NOT_TEXT = re.compile(r"\b(png|jpe?g|gif|webp|pdf|docx|pptx|xlsx)\b", re.IGNORECASE)
_INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md")


class Uses(NamedTuple):
    """A call that ends at once, and one that takes long."""

    light: Usage
    heavy: Usage


def agent_uses(objects: Objects, frozen: Frozen) -> dict[str, Uses] | None:
    """For each arm, on the average case. None where the agent's own overhead is unknown."""
    plan = frozen.plan
    if plan.agent.traits.overhead is None:
        return None
    task, uses = _mean_task(objects, frozen), {}
    for name, arm in plan.arms.items():
        if (agent := plan.agent_of(name)).has_tools:
            entries = (lookup(objects, skill.digest, SKILL_FILE) for skill in frozen.skills(name))
            added = sum(entry.size for entry in entries if entry) + len(arm.system.encode())
            read = (source for place, source in arm.files.items() if place in _INSTRUCTIONS)
            added += sum(frozen.input("file", source).size for source in read)
        else:
            added = len(system_prompt(objects, frozen, name).encode())
        sent = task + added // BYTES_A_TOKEN
        requests = _MOST_REQUESTS if agent.has_tools else 1
        uses[name] = Uses(_light(agent, sent), _heavy(agent, sent, requests))
    return uses


def judge_uses(objects: Objects, frozen: Frozen) -> Uses | None:
    plan, judge = frozen.plan, frozen.plan.judge
    if judge is None or judge.traits.overhead is None:
        return None
    cases = [case for case in plan.cases if is_reviewed(plan, case)]
    lines = sum(len(line.text.encode()) for case in cases for line in case.questions.values())
    lines += sum(len((case.guidance or "").encode()) for case in cases)
    asked = lines // max(len(cases), 1) + len(rubric_of(objects, frozen).encode())
    sent = _JUDGE_INSTRUCTIONS + _mean_task(objects, frozen) + asked // BYTES_A_TOKEN
    output, requests = _long_answer(plan.agent), 1
    if plan.agent.has_tools:
        output += _MOST_REQUESTS * _OUTPUT_A_REQUEST  # its files and tool calls
        if (plan.review and plan.review.views) or any(map(_expects_pictures, cases)):
            sight = sight_of(judge)
            output += PICTURES * _A_PICTURE if sight == "pictures" else 0
            requests = _MOST_REQUESTS if sight == "files" else 1
    outputs = output * (1 if is_judged_singly(plan) else len(plan.arms))
    return Uses(_light(judge, sent), _heavy(judge, sent + outputs, requests))


def _expects_pictures(case: Case) -> bool:
    """Or documents, which a judge with tools opens as it does pictures."""
    return bool(_NOT_TEXT.search(" ".join([case.prompt or "", *case.outputs])))


def size_warnings(objects: Objects, frozen: Frozen) -> Iterator[str]:
    """For a skill that is over a fixed cap even beside a long answer, which dilutes it most."""
    plan, rule = frozen.plan, frozen.plan.decision
    cap = rule.max_cost_ratio
    if cap is None or rule.cost in ("seconds", "none") or rule.goal == "not-worse":
        return
    if (uses := agent_uses(objects, frozen)) is None:
        return
    for name in plan.treatments:
        pair = uses[name].heavy, uses[rule.baseline].heavy
        rates = plan.agent_of(name).rates, plan.agent_of(rule.baseline).rates
        own, base = (each.usd(use) if each else None for each, use in zip(rates, pair, strict=True))
        if "usd" in rule.cost_units and own and base:
            ratio, unit = float(own / base), "dollars"
        else:
            ratio, unit = pair[0].tokens / pair[1].tokens, "tokens"
        if ratio > cap:
            cause = (
                "the size of its skill alone"
                if rates[0] == rates[1]
                else "its price, with its size,"
            )
            yield (
                f'arm "{name}": {cause} makes about {ratio:.2f}× the '
                f"baseline's {unit}, over the cap of {plain(cap)}×. Unless it shortens the work, it "
                "cannot be kept; raise max_cost_ratio, or leave the cap to sequential/1"
            )


def _mean_task(objects: Objects, frozen: Frozen) -> int:
    cases = frozen.plan.cases
    size = sum(len(task_of(objects, frozen, case).encode()) for case in cases)
    if not frozen.plan.agent.has_tools:
        size += sum(len(text.encode()) for case in cases for text in case.texts.values())
        sources = (source for case in cases for source in case.files.values())
        size += sum(frozen.input("case-file", source).size for source in sources)
    return size // len(cases) // BYTES_A_TOKEN


def _long_answer(agent: Agent) -> int:
    return min(_LONG_ANSWER, agent.max_tokens or _LONG_ANSWER)


def _overhead(agent: Agent) -> int:
    return (agent.traits.overhead or 0) // BYTES_A_TOKEN


def _light(agent: Agent, sent: int) -> Usage:
    return Usage(sent, min(_SHORT_ANSWER, _long_answer(agent)), cache_read_tokens=_overhead(agent))


def _heavy(agent: Agent, sent: int, requests: int) -> Usage:
    """Each request sends all that came before it again, from the cache."""
    first = _overhead(agent) + sent
    if requests == 1:
        return Usage(first, _long_answer(agent))
    contexts = [first + step * _GROWTH_A_REQUEST for step in range(requests)]
    return Usage(0, requests * _OUTPUT_A_REQUEST, sum(contexts[:-1]), contexts[-1])
