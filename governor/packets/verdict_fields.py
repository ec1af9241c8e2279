"""The fields of a verdict, as a person's forms describe them and leave them blank."""

from governor.model.packet import Item, Packet


def instructions(packet: Packet) -> list[str]:
    """Return a line on each field that a verdict on this packet has."""
    most = max((len(item.outputs) for item in packet.items), default=2)
    low, high = packet.scale
    lines = []
    if packet.asks == "preference":
        form = '"A" or "B"' if most <= 2 else 'a ranking of all the outputs, such as "B>A=C"'
        lines.append(f'winner: {form}, or "tie".')
    if packet.asks == "preference" and packet.screen:
        lines += [
            "material_improvement: true if the difference would matter to whoever set the task.",
            "supported_scope: if it is material, the kind of task for which that holds.",
            "correctable_hypothesis: optional; one specific change that would fix the weaker one.",
        ]
    if packet.dimensions:
        need = "" if packet.asks == "rubric" else "optional; "
        names = ", ".join(packet.dimensions)
        lines.append(f"scores: {need}each output from {low} (worst) to {high} (best) on {names}.")
    if packet.flags:
        lines.append(f"flags: for each output, any of {', '.join(packet.flags)} that apply.")
    if any(item.checklist for item in packet.items):
        lines.append("checklist: for each output, true or false for every numbered line.")
    return [*lines, "baseline_guess: optional; the letter of the output made with no help."]


def blank_item(packet: Packet, item: Item) -> dict[str, object]:
    """Return the fields of a verdict on one item, with nothing filled in."""
    blank: dict[str, object] = {}
    if packet.asks == "preference":
        blank["winner"] = None
    if packet.asks == "preference" and packet.screen:
        blank |= {"material_improvement": None, "supported_scope": "", "correctable_hypothesis": ""}
    if packet.dimensions:
        blank["scores"] = {label: dict.fromkeys(packet.dimensions) for label in item.outputs}
    if packet.flags:
        blank["flags"] = {label: [] for label in item.outputs}
    if item.checklist:
        blank["checklist"] = {label: dict.fromkeys(item.checklist) for label in item.outputs}
    return blank | {"baseline_guess": None, "notes": ""}
