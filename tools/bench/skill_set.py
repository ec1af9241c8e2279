"""The rows for a folder of skills."""

import json
from collections.abc import Iterator
from pathlib import Path

from tools.bench.endpoint import PASSWORD, endpoint
from tools.bench.measure import Bench, BenchError, Command, Figure, median, ratio, timed

_DRY_RUN = "--agent claude --model claude-sonnet-4-5 --max-usd 200 --dry-run"


def write_skills(folder: Path, count: int, assertions: list[object]) -> None:
    """Write skills that each have 4 KB of instructions, and five cases with these assertions."""
    for number in range(count):
        skill = folder / f"skill-{number}"
        (skill / "evals").mkdir(parents=True)
        head = f"---\nname: {skill.name}\ndescription: The rules for job {number}.\n---\n"
        rules = (f"Rule {rule} of job {number} is to be followed.\n" for rule in range(100))
        (skill / "SKILL.md").write_text(head + "".join(rules) + f"Say {PASSWORD}.\n")
        cases = [
            {"id": case, "prompt": f"Do task {case} of job {number}.", "assertions": assertions}
            for case in range(5)
        ]
        (skill / "evals/evals.json").write_text(json.dumps({"evals": cases}))


def folder(bench: Bench) -> Iterator[Figure]:
    """Time a dry run of a folder of skills. A skill that `audit` would skip is an error here."""
    points: list[object] = [f"The report covers point {point}." for point in range(4)]
    commands = {}
    for count in (20, 200):
        write_skills(bench.folder / f"skills{count}", count, points)
        line = f"governor audit skills{count} {_DRY_RUN} >dry.txt"
        commands[f"a dry run of {count} skills"] = Command(
            f"{line}; grep -q ': {count} to audit' dry.txt"
        )
    samples = bench.race(commands)
    yield from (timed(name, each) for name, each in samples.items())
    few, many = map(median, samples.values())
    loop = [bench.run(f"for skill in skills200/*; do governor audit $skill {_DRY_RUN}; done")]
    yield timed("a loop over 200 commands", loop)
    yield ratio("200 skills against 20", many, few, 12)
    yield ratio("200 skills against the loop", many, median(loop), 0.1)


def large_set(bench: Bench, count: int = 400) -> Iterator[Figure]:
    """Measure the memory of a whole audit of a set, in which every skill must be kept."""
    write_skills(bench.folder / "many", count, [{"type": "contains", "value": PASSWORD}])
    with endpoint() as url:
        agent = f"--agent chat --model gpt-4o-mini --base-url {url}"
        sample = bench.run(f"governor audit many {agent} --allow-live --jobs 4 --json >many.json")
    skills = json.loads((bench.folder / "many.json").read_bytes())["skills"]
    kept = sum(skill["decision"] == "keep" for skill in skills.values())
    if kept != count:
        raise BenchError(f"only {kept} of {count} skills were kept")
    note = f"{sample.seconds:.0f} s; CPU {sample.cpu:.0f}"
    yield Figure(f"an audit of {count} skills, --jobs 4", sample.megabytes, "MB", 250, note)
