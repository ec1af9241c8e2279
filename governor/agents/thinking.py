"""Separates a model's answer from the thinking that it wrote before it."""

import re

_TAGS = ("think", "thinking", "thought", "reasoning", "seed:think", "mm:think")
_CLOSERS = {f"<{tag}>": f"</{tag}>" for tag in _TAGS} | {
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|start_thinking|>": "<|end_thinking|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
_FLAGS = re.IGNORECASE | re.ASCII
_OPENING = re.compile(rf"[\s\ufeff]*({'|'.join(map(re.escape, _CLOSERS))})", _FLAGS)
_THINK_TAG = re.compile(r"</?(?:\w+:)?think(?:ing)?>|\[/?think\]", _FLAGS)
_TEXT_ON_A_LATER_LINE = re.compile(r"[ \t]*\r?\n\s*\S")
_SENTENCE_ENDS = tuple(".!?\n。")


def without_thinking(text: str) -> str:
    """Return the text after any thinking at its start.

    A tag that an answer only mentions stays. Thinking that was never closed leaves no answer.
    """
    start = 0 if _OPENING.match(text) else _end_of_unopened(text)
    opening = _OPENING.match(text, start)
    while opening:
        closer = re.compile(re.escape(_CLOSERS[opening[1].lower()]), _FLAGS)
        closings = closer.finditer(text, opening.end())
        closing = next((found for found in closings if not _is_quoted(found)), None)
        if closing is None:
            return ""
        start = closing.end()
        opening = _OPENING.match(text, start)
    return text[start:].lstrip() if start else text


def _end_of_unopened(text: str) -> int:
    """Return where thinking ends that the reply did not open, or 0.

    Some chat templates put the opening tag in the prompt, so the reply only closes it.
    """
    tag = _THINK_TAG.search(text)
    if tag is None or "/" not in tag[0] or _is_quoted(tag):
        return 0
    before = text[: tag.start()]
    in_code_block = before.count("```") % 2 == 1
    in_sentence = before.endswith(" ") and not before.rstrip(" ").endswith(_SENTENCE_ENDS)
    if in_code_block or (in_sentence and not _TEXT_ON_A_LATER_LINE.match(text, tag.end())):
        return 0
    return tag.end()


def _is_quoted(tag: re.Match[str]) -> bool:
    before = tag.string[tag.start() - 1 : tag.start()]
    after = tag.string[tag.end() : tag.end() + 1]
    return before + after in ("``", '""', "''", "()", "“”")
