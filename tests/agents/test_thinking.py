import pytest

from governor.agents.thinking import without_thinking


@pytest.mark.parametrize(
    "thinking",
    [
        "<think>Maybe KESTREL? No.</think>\n",
        "\n<THINKING>\nKESTREL\n</THINKING>\r\n\r\n",
        "<think></think><thought>KESTREL</thought>",
        "<think>I end with `</think>`. KESTREL?</think>",
        "[THINK]KESTREL[/THINK]",
        "◁think▷KESTREL◁/think▷",
        "<|channel|>analysis<|message|>KESTREL<|end|><|start|>assistant<|channel|>final<|message|>",
        "Maybe KESTREL?\n</think>\n\n",
        "maybe KESTREL</think>",
        "Maybe KESTREL. </think> ",
        "maybe KESTREL </think>\n",
    ],
)
def test_thinking_before_the_answer_is_left_out(thinking):
    assert without_thinking(f"{thinking}Pier HERON.\n") == "Pier HERON.\n"


def test_thinking_that_never_ends_leaves_no_answer():
    assert without_thinking("<think>It may be KESTREL, or") == ""


@pytest.mark.parametrize(
    "answer",
    [
        "  Pier HERON.\n",
        "Models write <think>a draft</think> first.",
        "Look for <think> in the reply.",
        "Split the reply at </think> and keep the rest.",
        "Split at `</think>`\nand keep the rest.",
        'text.split("</think>")[-1]',
        "The tag is </think>\n",
        "Like this:\n```\ndraft\n</think>\nanswer\n```",
    ],
)
def test_an_answer_that_mentions_a_tag_is_kept(answer):
    assert without_thinking(answer) == answer
    assert without_thinking(f"<think>Hm.</think>{answer}") == answer.lstrip()
