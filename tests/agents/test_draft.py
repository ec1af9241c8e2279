"""`init --draft-evals`, on the real CLIs and on a chat endpoint."""

import json

from tests.support.chat_server import chat_server, completion
from tests.support.coding import BODY, MODELS
from tests.support.lab import SKILL, needs
from tests.support.model_server import Use
from tests.support.plans import read_plan

DRAFT = {
    "cases": [
        {"id": "port", "prompt": "Port?", "trap": "", "contains": ["7431"], "expectations": []},
        {
            "id": "web",
            "prompt": "HTTP?",
            "trap": "7431",
            "contains": [],
            "expectations": ["Says 80"],
        },
    ]
}


def test_a_real_cli_drafts_cases_once_it_is_allowed_and_they_are_marked(lab, kind, server):
    needs(kind)
    lab.write("house-rules/SKILL.md", SKILL)
    lab.write("house-rules/references/more.md", "Production has another port.")
    asked = []
    reply = Use("StructuredOutput", DRAFT) if kind == "claude" else json.dumps(DRAFT)
    server.script = lambda request: asked.append(request) or reply
    url = server.url + ("/v1" if kind == "codex" else "")
    flags = ["house-rules", "--agent", kind, "--model", MODELS[kind], "--base-url", url]
    refused = lab.governor("init", *flags, "--draft-evals", status=2).err
    assert "Likely cost" in refused and "nothing was spent" in refused
    assert not asked and not (lab.folder / "house-rules/evals").exists()

    said = lab.governor("init", *flags, "--draft-evals", "--allow-live")
    assert "2 model-written cases, with 1 trap" in said.out and "1,050 tokens" in said.out
    (request,) = asked
    assert BODY in request.text and "Production has another port" in request.text
    port, web = read_plan(lab.folder / "plan.toml").cases
    assert (port.checks[0].contains, port.trap, web.trap) == ("7431", None, "7431")
    assert port.tags == web.tags == ("model-written",) and web.checklist == ("Says 80",)
    assert "2 of 2 cases are model-written" in lab.governor("audit", *flags, "--dry-run").err


def test_a_draft_is_refused_before_it_is_paid_for_and_a_reply_is_never_lost(lab):
    lab.write("house-rules/SKILL.md", SKILL)
    replies = ["Here are some thoughts.", f"```json\n{json.dumps(DRAFT)}\n```"]
    with chat_server(lambda body: completion(replies.pop(0))) as server:
        draft = ["init", "house-rules", "--draft-evals", "--allow-live"]
        assert "embedded model" in lab.refused(*draft)
        draft += ["--agent", "chat", "--model", "m", "--base-url", server.url]
        assert "exists" in lab.refused(*draft, "--output", "house-rules/SKILL.md")
        dear = ["--price", "input=1", "--price", "output=1000", "--max-usd", "1"]
        assert "over --max-usd" in lab.refused(*draft, *dear)
        assert not server.requests
        assert "evals-reply-1.txt" in lab.governor(*draft, status=3).err
        assert "thoughts" in (lab.folder / "house-rules/evals/evals-reply-1.txt").read_text()
        assert lab.governor(*draft, "--json").json["drafted"]["cases"] == 2
        assert "evals.json exists" in lab.refused(*draft, "--output", "other.toml")
