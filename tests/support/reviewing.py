"""Plans that need review, and a scripted reviewer who knows the right answer when it is there."""

import json

from tests.support.lab import USAGE

ANSWERS = USAGE + 'test -d .agents && echo "Port 7431." || echo "No idea."\n'


def blinded(lab, review="", script=ANSWERS, tables="", **options):
    """Runs and blinds a plan with a [review] table."""
    lab.plan(script, **{"case": "", "cases": 3} | options, tables=f"[review]\n{review}\n{tables}")
    lab.prepare()
    lab.run("--jobs", 4)
    return lab.step("blind", "--json").json


def packet(lab, reviewer=""):
    return json.loads((lab.exp / "runs/main/grader" / reviewer / "packet.json").read_bytes())


def verdict(lab, reviewer="", likes="7431", **heading):
    """The template, filled in for whichever outputs hold the text that this reviewer likes."""
    template = lab.exp / "runs/main/grader" / reviewer / "verdict-template.json"
    filled = json.loads(template.read_bytes()) | heading
    for item, entry in zip(
        packet(lab, reviewer)["items"], filled.get("items", [filled]), strict=True
    ):
        good = {label: likes in output["answer"] for label, output in item["outputs"].items()}
        if "winner" in entry:
            tiers = ("=".join(k for k in good if good[k] == side) for side in (True, False))
            entry["winner"] = ">".join(filter(None, tiers))
        for label, scores in entry.get("scores", {}).items():
            scores |= dict.fromkeys(scores, 3.5 if good[label] else 1.5)
        for label, lines in entry.get("checklist", {}).items():
            lines |= dict.fromkeys(lines, True) | {"1": good[label]}
    return filled


def decide(lab, *verdicts, words=(), **options):
    files = [lab.write(f"v{n}.json", json.dumps(given)) for n, given in enumerate(verdicts)]
    flags = [word for file in files for word in ("--verdict", file)]
    return lab.step("decide", "--json", *flags, *words, **options)
