"""Plans for the real Codex and Claude Code, which get a dummy key and a scripted model."""

from tests.support.lab import needs, needs_bubblewrap
from tests.support.model_server import Run, Use

KEY = "dummy-key-0123456789"
KEY_NAMES = {"codex": "CODEX_API_KEY", "claude": "ANTHROPIC_API_KEY"}
MODELS = {"codex": "gpt-6.3-astra", "claude": "claude-opus-5-6"}
LOAD = {
    "codex": Run("cat .agents/skills/house-rules/SKILL.md"),
    "claude": Use("Skill", {"skill": "house-rules"}),
}
DESCRIPTION, BODY = "Facts about the payment service", "listens on port 7431"


def table(kind, server):
    needs(kind)
    url = server.url + "/v1" * (kind == "codex")
    return f'kind = "{kind}"\nmodel = "{MODELS[kind]}"\nbase_url = "{url}"\n'


def plan(lab, kind, server, agent="", budget="", **options):
    """One pair, unless the options say otherwise."""
    if options.get("isolation") == "bubblewrap":
        needs_bubblewrap()
    tables = f"{options.pop('tables', '')}\n[budget]\nbackoff_seconds = 0\n{budget}"
    options = {"cases": 1, "repeats": 1} | options
    lab.plan(agent=table(kind, server) + agent, tables=tables, **options)


def calls(lab):
    return [attempt.call for trial in lab.state().trials.values() for attempt in trial.attempts]


def holds(folder, text):
    """Packs are not compressed, so a search of the bytes finds any stored text."""
    return any(text.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())
