"""`blind`: writes each reviewer's condition-blind packet and verdict template."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from governor.decision.blinding import key_of_packet, layout
from governor.model import limits
from governor.model.errors import InputError
from governor.model.layout import AnyPath
from governor.model.records import PacketRecord
from governor.model.review import Leak, Packet
from governor.model.text import one_line
from governor.runner.deciding import require_closed
from governor.runner.judging import TEMPLATES, folder_of, seal_packets
from governor.runner.private_files import secret_of, was_prepared_here
from governor.runner.signing_key import Key
from governor.runner.writer import Writer, writing
from governor.seal.files import read_regular
from governor.state.run import Run
from governor.state.schedule import is_judged_by_round
from governor.verifier.experiment import packet_of


@dataclass(frozen=True)
class Blinded:
    """`packets` gives each reviewer's folder. `masked` and `flagged` count the leak scan's finds.

    `telling` has, for each reviewer, the items that may still give an arm away. `problems` says
    which files could not be shown whole, and which views failed.
    """

    run_id: str
    packets: dict[str, Path]
    items: int
    masked: int
    flagged: int
    head: str
    telling: dict[str, list[str]] = field(default_factory=dict)
    problems: tuple[str, ...] = ()


def blind(
    experiment: AnyPath = ".", *, run_id: str | None = None, close: bool = False, key: Key = None
) -> Blinded:
    """Blinding again changes nothing: the labels come from the secret that the plan fixed."""
    with writing(experiment, key) as writer:
        run = writer.run(run_id)
        if is_judged_by_round(run.plan) and not (run.packet and run.closed):
            raise InputError(f"run {run.id} is judged round by round, so `run` makes its packets")
        record = run.packet or _seal_packets(writer, run, close)
        for path in record.derived:
            if not (writer.folder / path).exists():
                writer.rewrite(path)
        first = packet_of(writer, next(iter(record.packets.values())))
        number = len(run.packets) - 1
        folders = {name: writer.folder / folder_of(run, number, name) for name in record.packets}
        return Blinded(
            run.id,
            folders,
            len(first.items),
            record.masked,
            record.flagged,
            writer.head,
            _telling(writer, run),
            _problems(first),
        )


def _telling(writer: Writer, run: Run) -> dict[str, list[str]]:
    sealed = run.packets[-1]
    if not (sealed.record.flagged and was_prepared_here(writer, run)):
        return {}
    leaks = msgspec.json.decode(
        writer.store.read(sealed.record.leaks, limits.PACKET_BYTES), type=list[Leak]
    )
    flagged = {leak.trial for leak in leaks if leak.action == "flagged"}
    key = key_of_packet(run, sealed, secret_of(writer, run))
    assert key is not None
    return {
        reviewer: [
            place.item
            for place in layout(run, sealed.items, key, reviewer)
            if flagged.intersection(map(place.trial, place.arms))
        ]
        for reviewer in sealed.record.packets
    }


def _problems(packet: Packet) -> tuple[str, ...]:
    outputs = (output for item in packet.items for output in item.outputs.values())
    files = [file for output in outputs for file in output.shown or () if file.written]
    found = {f"{file.path}: {file.problem}" for file in files if file.problem}
    found |= {f"{f.path}, view {v.name}: {v.problem}" for f in files for v in f.views if v.problem}
    return tuple(one_line(problem, 400) for problem in sorted(found))


def restore_templates(writer: Writer, run: Run) -> None:
    """A template that was filled in where it lay goes back to blank, once its verdict is sealed."""
    for path in run.packet.derived if run.packet else ():
        if path.endswith(TEMPLATES) and (place := writer.folder / path).is_file():
            with writer.store.batch() as batch:
                now = batch.put(read_regular(place, limits.PACKET_BYTES))
            if any(verdict.source == now for verdict in run.verdicts):
                writer.rewrite(path)


def _seal_packets(writer: Writer, run: Run, close: bool) -> PacketRecord:
    if run.imported:
        raise InputError(f"run {run.id} was imported, so it has no outputs to review")
    if run.decision is not None:
        raise InputError(f"run {run.id} is decided, so its arms are known and no review is blind")
    secret_of(writer, run)  # Without it, the run must not be closed either.
    require_closed(writer, run, close)
    writer.require_signer_of(run)
    return seal_packets(writer, run)
