"""Turns a trial's state into its next job."""

import os

from governor.formats.documents import as_text
from governor.formats.skill import SKILL_FILE
from governor.model import limits
from governor.model.design import Case
from governor.model.frozen import Frozen
from governor.model.prompts import filled
from governor.seal.store import Batch, Objects
from governor.seal.tree import EMPTY, FILE, graft, lookup, shown, walk
from governor.state.attempts import Trial
from governor.state.run import Run
from governor.state.schedule import seed_for
from governor.trial.jobs import CallJob, CheckerJob, ScoreJob, Workplace

_QUOTED_BYTES = limits.MIB


def task_of(objects: Objects, frozen: Frozen, case: Case) -> str:
    if case.prompt_file is None:
        return case.prompt or ""
    return as_text(objects.read(frozen.input("prompt", case.prompt_file).digest), case.prompt_file)


def rubric_of(objects: Objects, frozen: Frozen) -> str:
    """Empty for a plan without one."""
    if (review := frozen.plan.review) is None or not review.rubric:
        return ""
    return as_text(objects.read(frozen.input("rubric", review.rubric).digest), review.rubric)


def system_prompt(objects: Objects, frozen: Frozen, arm: str) -> str:
    """What an agent without tools gets of an arm: each SKILL.md, then each of the arm's files."""
    skills = (lookup(objects, skill.digest, SKILL_FILE) for skill in frozen.skills(arm))
    files = (frozen.input("file", source) for source in frozen.plan.arms[arm].files.values())
    digests = [entry.digest for entry in skills if entry] + [f.digest for f in files if not f.tree]
    return "\n\n".join(as_text(objects.read(d), f'a file of arm "{arm}"') for d in digests)


def tools_of(frozen: Frozen, table: str) -> str | None:
    return frozen.input("tools", table).digest if frozen.words(table) else None


def next_job(batch: Batch, run: Run, trial: Trial) -> CallJob | CheckerJob:
    """The job for the trial's next stage. The caller commits the batch."""
    frozen, case, index = run.frozen, trial.case, len(trial.counted)
    stage, arm, tools = trial.stages[index], trial.slot.arm, run.plan.agent.has_tools
    place = _place(run, trial)
    if stage.run is not None:
        hidden = frozen.input("hidden", stage.hidden).digest if stage.hidden else None
        return CheckerJob(place, stage.run, trial.answer, hidden)
    earlier = {s.name: call for s, call in zip(trial.stages, trial.counted, strict=False)}

    def value_of(word: str) -> str:
        if word in earlier:
            return _quoted(batch, earlier[word].answer)
        return task_of(batch, frozen, case) if word == "prompt" else case.vars[word]

    prompt = filled(stage.prompt, value_of)
    if stage.sees is not None:
        seen = {os.fsencode(path): lookup(batch, place.tree or EMPTY, path) for path in stage.sees}
        tree = graft(batch, EMPTY, seen)
        place = Workplace(f"{place.name}/{stage.name}", tree, tree)
        prompt = prompt if tools else _with_files(batch, tree, prompt)
    elif not tools and not index and (case.files or case.texts):
        start = place.tree or EMPTY
        given = {os.fsencode(path): lookup(batch, start, path) for path in case.files | case.texts}
        prompt = _with_files(batch, graft(batch, EMPTY, given), prompt)
    own = not stage.is_fresh
    return CallJob(
        table="agent",
        place=place,
        prompt=prompt,
        seed=seed_for(run.plan, run.id, trial.position, index),
        system=system_prompt(batch, frozen, arm) if own and not tools else "",
        tools=tools_of(frozen, "agent"),
        setup=None if index else case.setup,
        skills=tuple(skill.name or "" for skill in frozen.skills(arm)) if own else (),
        force=own and run.plan.arms[arm].force_load,
        save_as=stage.save_as,
    )


def score_job(run: Run, trial: Trial, frozen: Frozen, case: Case) -> ScoreJob:
    """`frozen` and `case` are the run's own, or a mended plan's."""
    return checks_job(frozen, case, _place(run, trial), trial.before, trial.answer)


def checks_job(
    frozen: Frozen, case: Case, place: Workplace, before: str | None, answer: str | None
) -> ScoreJob:
    hidden = tuple(c.hidden and frozen.input("hidden", c.hidden).digest for c in case.checks)
    measures = {name: measure for name, measure in frozen.plan.measures.items() if measure.check}
    return ScoreJob(place, before, answer, case.checks, hidden, measures)


def _place(run: Run, trial: Trial) -> Workplace:
    start = run.frozen.start(trial.slot.case, trial.slot.arm)
    redacted = {path: None for call in trial.calls for path in call.redacted}
    tree = trial.after if trial.work else start
    return Workplace(f"{run.id}/{trial.id}", tree, start, tuple(redacted))


def _quoted(objects: Objects, digest: str | None) -> str:
    text, more = objects.excerpt(digest, _QUOTED_BYTES)
    return text + "\n[cut]" * more


def _with_files(objects: Objects, tree: str, prompt: str) -> str:
    """An agent without tools cannot open files, so they come before the prompt."""
    files = ((path, entry) for path, entry in walk(objects, tree) if entry.kind == FILE)
    return "".join(f"{shown(p)}:\n{_quoted(objects, e.digest)}\n\n" for p, e in files) + prompt
