"""The embedded model, for real."""

import math
import os
from collections import Counter

import pytest

from governor.agents.local import Local
from governor.agents.local_engine import noise
from governor.model.agent import Agent
from governor.plans.defaults import DEFAULT_MODEL

pytest.importorskip("mistralrs")


def test_the_same_seed_gives_the_same_answer_and_no_approval_is_needed(lab):
    lab.plan(agent='kind = "local"\ntemperature = 1\nmax_tokens = 6', cases=1)
    answers = []
    for name in ("first", "second"):
        lab.exp = lab.folder / name
        lab.governor("audit", "plan.toml", "--output", lab.exp)
        answers.append({name: lab.text(trial.answer) for name, trial in lab.state().trials.items()})
    assert answers[0] == answers[1] and answers[0]["c1/baseline/1"] != answers[0]["c1/baseline/2"]
    calls = {name: trial.calls[0] for name, trial in lab.state().trials.items()}
    assert calls["c1/skill/1"].usage.input_tokens > calls["c1/baseline/1"].usage.input_tokens > 10
    assert all(0 < call.usage.output_tokens <= 6 for call in calls.values())
    assert not lab.records("approval")


def test_a_folder_of_weights_is_pinned(lab):
    snapshot = Local(Agent(model=DEFAULT_MODEL), lab.folder, {})._folder
    os.mkdir("weights")
    for file in snapshot.iterdir():
        os.symlink(file, f"weights/{file.name}")
    lab.plan(agent='kind = "local"\nmodel = "weights"')
    lab.prepare()
    os.remove("weights/model.safetensors")
    lab.write("weights/model.safetensors", b"other weights")
    assert "agent weights has changed" in lab.refused("run", "-e", "exp")
    lab.prepare("--run-id", "broken", "--reason", "other weights")
    assert "the model did not load" in lab.step("run", status=3).err


def test_the_noise_draws_a_token_as_the_temperature_says():
    logits, temperature, draws = [2.0, 1.0, 0.0], 0.7, 4000
    noises = (noise(seed, len(logits), temperature) for seed in range(draws))
    chosen = Counter(max(added, key=lambda token: logits[token] + added[token]) for added in noises)
    weights = [math.exp(logit / temperature) for logit in logits]
    assert [chosen[token] / draws for token in range(3)] == pytest.approx(
        [weight / sum(weights) for weight in weights], abs=0.02
    )
