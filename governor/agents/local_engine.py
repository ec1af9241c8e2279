"""The child process that holds the local model: one JSON question a line in, one answer out.

mistral.rs 0.9 has no seed for a request, and refuses one for the CPU. So the engine always takes
the likeliest token, and a trial's seed supplies the chance: Gumbel noise, scaled by the
temperature, is added to each token's logit. That makes the first token an exact sample at that
temperature. The noise then stays the same for the rest of the answer, so later tokens are not
independent draws, but the same seed always gives the same answer.
"""

import json
import math
import os
import struct
import sys
from pathlib import Path

import msgspec

from governor.seal.digests import derive, key_of


class EngineRequest(msgspec.Struct):
    """One question to the engine."""

    messages: list[dict[str, str]]
    max_tokens: int | None
    temperature: float
    seed: int


class Answer(msgspec.Struct):
    """The engine's answer. `cut` says that it reached `max_tokens`. An empty one follows loading."""

    text: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    cut: bool = False


def noise(seed: int, vocabulary: int, temperature: float) -> dict[int, float]:
    """Return the Gumbel noise to add to each token's logit, which the seed determines."""
    draws = struct.unpack(f">{vocabulary}L", derive(key_of("noise", seed), length=4 * vocabulary))
    uniform = ((draw + 0.5) / 2**32 for draw in draws)
    return {token: -temperature * math.log(-math.log(u)) for token, u in enumerate(uniform)}


def serve(folder: Path) -> None:
    """Load the model in a folder, and answer each question on stdin until that closes."""
    import mistralrs

    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # The engine's own prints must not mix with the answers.

    def send(answer: Answer) -> None:
        answers.write(msgspec.json.encode(answer) + b"\n")
        answers.flush()

    config = json.loads((folder / "config.json").read_bytes())
    vocabulary = config.get("text_config", config)["vocab_size"]
    model = mistralrs.Which.Plain(model_id=str(folder), dtype=mistralrs.ModelDType.F32)
    # With a prefix cache, a trial's time would depend on the trials before it.
    runner = mistralrs.Runner(which=model, prefix_cache_n=0, token_source="none")  # type: ignore[arg-type]
    send(Answer())
    for line in sys.stdin.buffer:
        question = msgspec.json.decode(line, type=EngineRequest)
        bias = None
        if question.temperature:
            bias = noise(question.seed, vocabulary, question.temperature)
        request = mistralrs.ChatCompletionRequest(
            model="default",
            messages=question.messages,
            max_tokens=question.max_tokens,
            temperature=0,
            logit_bias=bias,
        )
        reply = runner.send_chat_completion_request(request)
        assert isinstance(reply, mistralrs.ChatCompletionResponse)
        choice = reply.choices[0]
        answer = Answer(
            text=choice.message.content or "",
            input_tokens=reply.usage.prompt_tokens,
            output_tokens=reply.usage.completion_tokens,
            cut=choice.finish_reason == "length",
        )
        send(answer)


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
