"""Takes the answer out of a reply that may start with the model's thinking."""

from pathlib import Path

from governor.agents.sandbox.box import Box
from governor.agents.thinking import without_thinking
from governor.model import limits


def answer_file(box: Box, text: str) -> Path:
    """Write a reply's answer among the box's captures, and return the file."""
    answer = box.captures / "answer"
    answer.write_bytes(without_thinking(text).encode(errors="replace"))
    return answer


def answer_on_stdout(box: Box) -> Path:
    """Return the file with the answer that a program printed, byte for byte, as it need not be text."""
    if not box.stdout.is_file() or box.stdout.stat().st_size > limits.TEXT_BYTES:
        return box.stdout
    text = box.stdout.read_bytes().decode(errors="surrogateescape")
    rest = without_thinking(text)
    if rest == text:
        return box.stdout
    answer = box.captures / "answer"
    answer.write_bytes(rest.encode(errors="surrogateescape"))
    return answer
