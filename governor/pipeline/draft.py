"""`init --draft-evals`: one call, in which the agent proposes a skill's cases."""

import json
import os
import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from governor.estimates.call_sizes import BYTES_A_TOKEN
from governor.estimates.cost import Estimate
from governor.model.agent import Agent, Usage
from governor.model.agent_kinds import AGENT_KINDS
from governor.model.calls import Call
from governor.model.errors import ApprovalError, FaultError, InputError
from governor.model.frozen import Frozen
from governor.model.layout import AnyPath
from governor.model.skill_md import SKILL_FILE
from governor.model.text import counted
from governor.pipeline.init import Written, new_plan_file, write_plan
from governor.plans.flags import PlanFlags
from governor.plans.from_skill import starter_plan
from governor.plans.load import LoadedPlan
from governor.plans.plan_toml import parse_plan
from governor.plans.price_list import with_list_prices
from governor.report.wording import dollars
from governor.runner.freezing import freeze_inputs
from governor.runner.signing_key import default_key
from governor.seal.store import Objects, Store
from governor.seal.tree import EMPTY, FILE, shown, walk
from governor.suites.draft import draft_prompt, draft_schema, drafted_cases
from governor.suites.evals_json import EVALS_FILE
from governor.suites.find import find_suite
from governor.suites.suite import listed
from governor.trial.call import perform
from governor.trial.host import Agents, Host, isolation_warnings
from governor.trial.jobs import CallJob, Checkout
from governor.trial.scratch import Scratch

_MOST_BYTES = 200_000
_REPLY_TOKENS = (1000, 8000)
_ROLE = "agent"


@dataclass(frozen=True)
class DraftOffer:
    """What the call sends, to whom, and what it will probably cost."""

    files: tuple[str, ...]
    destination: str
    estimate: Estimate
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class DraftedEvals:
    path: Path
    cases: int
    traps: int
    spent: str

    def __str__(self) -> str:
        made = f"{counted(self.cases, 'model-written case')}, with {counted(self.traps, 'trap')}"
        return f"wrote {self.path}: {made}, for {self.spent}"


@dataclass(frozen=True, kw_only=True)
class DraftedPlan(Written):
    drafted: DraftedEvals

    def __str__(self) -> str:
        return f"{self.drafted}\nwrote {self.path}"


def write_drafted_plan(
    skill: AnyPath,
    output: AnyPath | None,
    choices: PlanFlags,
    *,
    allow_live: bool = False,
    show: Callable[[DraftOffer], None] | None = None,
    confirm: Callable[[], bool] | None = None,
) -> DraftedPlan:
    """Writes evals/evals.json, or the new file that `choices` name, and then the plan from it."""
    folder, _ = new_plan_file(skill, output)
    drafted = _draft(folder, choices, show, lambda: allow_live or bool(confirm and confirm()))
    try:
        plan = write_plan(skill, output, choices)
    except InputError as error:
        raise InputError(f"{drafted}; but there is no plan yet: {error}") from None
    return DraftedPlan(plan.path, plan.warnings, drafted=drafted)


def _draft(
    skill: Path,
    choices: PlanFlags,
    show: Callable[[DraftOffer], None] | None,
    approve: Callable[[], bool],
) -> DraftedEvals:
    """The call runs as a trial does, but is in no ledger."""
    file = _new_file(skill, choices)
    loaded = LoadedPlan(parse_plan(starter_plan(skill, choices), skill), skill.absolute())
    with tempfile.TemporaryDirectory() as spare, Store(Path(spare)).batch() as batch:
        gathered = freeze_inputs(batch, loaded, Path(spare))
        frozen = replace(gathered.frozen, plan=with_list_prices(gathered.frozen.plan))
        pages, unsent = _pages(batch, frozen)
        prompt, agent = draft_prompt(pages), frozen.plan.agent
        estimate = _estimate(agent, prompt)
        if choices.max_usd and estimate.usd and estimate.usd[1] > choices.max_usd:
            raise InputError(f"the draft may cost {dollars(estimate.usd[1])}, over --max-usd")
        places = gathered.origin.places
        places = replace(places, isolated=(*places.isolated, str(default_key().parent)))
        batch.commit()
        with (
            closing(Agents(frozen, loaded.base)) as agents,
            Scratch(os.urandom(32), Path(spare)) as scratch,
        ):
            host = Host(batch, frozen, agents, places, scratch)
            host.require_ready(_ROLE, agents.pins(_ROLE))
            if show is not None:
                warnings = [*isolation_warnings(frozen.plan, [_ROLE]), *agents.notes()]
                if unsent:
                    warnings.append(f"past {_MOST_BYTES:,} bytes, and not sent: {listed(unsent)}")
                destination = agents.adapters[_ROLE].destination()
                show(DraftOffer(tuple(pages), destination, estimate, tuple(warnings)))
            if not approve():
                raise ApprovalError("not approved, and nothing was spent; --allow-live approves")
            file.parent.mkdir(parents=True, exist_ok=True)
            job = CallJob(_ROLE, Checkout("draft", EMPTY), prompt, 0, schema=draft_schema())
            call = perform(host, batch, job)
        reply = batch.read(call.answer).decode(errors="replace") if call.answer else ""
    return _saved(file, call, reply, call.model or agent.model or "")


def _new_file(skill: Path, choices: PlanFlags) -> Path:
    """Whatever can refuse comes before the call."""
    if AGENT_KINDS[choices.agent or "local"].embedded:
        raise InputError(
            "the embedded model cannot draft cases. Choose an agent, with --model: --agent claude, "
            "--agent codex, or --agent chat with --base-url"
        )
    file = Path(choices.evals) if choices.evals else find_suite(skill).path or skill / EVALS_FILE
    if os.path.lexists(file) or file.suffix != ".json":
        fault = "exists" if os.path.lexists(file) else "does not end in .json"
        raise InputError(f"{file} {fault}; name a new file for the draft with --evals FILE.json")
    folder = next(each for each in file.absolute().parents if os.path.lexists(each))
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{file} cannot be written; name another file with --evals FILE.json")
    return file


def _pages(objects: Objects, frozen: Frozen) -> tuple[dict[str, str], list[str]]:
    """SKILL.md, and the other pages that a trial would get and that fit. Then those that do not."""
    tree, pages, unsent, size = frozen.skills("skill")[0].digest, {}, [], 0
    files = {shown(path): entry for path, entry in walk(objects, tree) if entry.kind == FILE}
    for name in sorted(files, key=lambda each: each != SKILL_FILE):
        if not name.lower().endswith(".md"):
            continue
        if name == SKILL_FILE or size + files[name].size <= _MOST_BYTES:
            pages[name] = objects.read(files[name].digest).decode(errors="replace")
            size += files[name].size
        else:
            unsent.append(name)
    return pages, unsent


def _estimate(agent: Agent, prompt: str) -> Estimate:
    sent = len(prompt.encode()) // BYTES_A_TOKEN + (agent.traits.overhead or 0)
    low, high = (Usage(sent, reply) for reply in _REPLY_TOKENS)
    least, most = agent.usd(low, None), agent.usd(high, None)
    usd = None if least is None or most is None else (least, most)
    return Estimate((1, 1), (low.tokens, high.tokens), usd, "size")


def _saved(file: Path, call: Call, reply: str, model: str) -> DraftedEvals:
    """A reply that was paid for is kept, even where it cannot be read."""
    amounts = [] if call.usd is None else [dollars(call.usd)]
    amounts += [f"{call.usage.tokens:,} tokens"] if call.usage else []
    spent = " and ".join(amounts) or "an unknown cost"
    try:
        cases = drafted_cases(reply)
    except ValueError as error:
        why = str(error) if call.outcome == "finished" and not call.detail else call.detail
        if reply.strip() and not call.unspent:
            names = (file.with_name(f"{file.stem}-reply-{number}.txt") for number in count(1))
            kept = next(name for name in names if not os.path.lexists(name))
            kept.write_text(reply, "utf-8")
            why += f"; the reply is in {kept}"
        raise FaultError(f"no cases were drafted, for {spent}: {why}") from None
    document = {"drafted_by": model, "evals": cases}
    with file.open("x", encoding="utf-8") as out:
        out.write(json.dumps(document, ensure_ascii=False, indent=2) + "\n")
    return DraftedEvals(file, len(cases), sum("trap" in case for case in cases), spent)
