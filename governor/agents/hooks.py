"""An arm's hooks, in the form that both Claude Code and Codex read."""

from collections.abc import Callable, Iterable

from governor.model.additions import Hook


def hooks_table(
    hooks: Iterable[Hook], command_of: Callable[[int, Hook], str]
) -> dict[str, list[object]]:
    """Return the hooks by event. `command_of` gives the shell command for a numbered hook."""
    table: dict[str, list[object]] = {}
    for number, hook in enumerate(hooks):
        handler: dict[str, object] = {"type": "command", "command": command_of(number, hook)}
        if hook.seconds:
            handler["timeout"] = hook.seconds
        group: dict[str, object] = {"hooks": [handler]}
        if hook.matcher:
            group["matcher"] = hook.matcher
        table.setdefault(hook.event, []).append(group)
    return table
