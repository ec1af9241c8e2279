import pytest

from tests.support.chat_server import chat_server, completion

CHAT = 'kind = "chat"\nmodel = "small"\nbase_url = "http://127.0.0.1:1/v1"'
PRICES = "prices = { input = 1, output = 1 }"


def plan(lab, arm, decision):
    arms = f"[arms.baseline]\n[arms.dear]\nagent = {{ {arm} }}"
    lab.plan(agent=f"{CHAT}\n{PRICES}", arms=arms, tables=f"[decision]\n{decision}", cases=6)


@pytest.mark.parametrize(
    ("arm", "decision", "unit"),
    [
        (f'model = "large", {PRICES}', "", "usd"),
        (f'model = "large", {PRICES}', 'rule = "sequential/1"', "auto"),
        ('model = "gpt-4o"', "", "usd"),
        (f'model = "large", {PRICES}', 'cost = "tokens"', "tokens"),
        ('reasoning = "high"', "", "auto"),
    ],
)
def test_different_models_are_compared_in_dollars_unless_the_plan_says(lab, arm, decision, unit):
    plan(lab, arm, decision)
    lab.prepare()
    assert lab.state().plan.decision.cost == unit


def test_a_decision_says_so_where_different_models_were_compared_in_tokens(lab):
    with chat_server(lambda body: completion("7431")) as server:
        agent = f'kind = "chat"\nmodel = "small"\nbase_url = "{server.url}"'
        lab.plan(agent=agent, arms='[arms.baseline]\n[arms.dear]\nagent.model = "unheard-of"')
        cautions = lab.audit()["arms"]["dear"]["cautions"]
    assert "Cost is in tokens, but the arms have different models" in " ".join(cautions)
