"""Times whole commands, and holds what came of it."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


class BenchError(Exception):
    """A command failed, so there is no figure."""


@dataclass(frozen=True)
class Command:
    """A shell command. `before` runs untimed ahead of it, and `needs` names its programs."""

    line: str
    before: str = ":"
    needs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sample:
    """`cpu` covers every process. `megabytes` is the peak memory of the largest."""

    seconds: float
    cpu: float
    megabytes: float


@dataclass(frozen=True)
class Figure:
    """`value` is None where it was not measured. With `at_most`, the figure is a target."""

    what: str
    value: float | None
    unit: str
    at_most: float | None = None
    note: str = ""

    @property
    def verdict(self) -> str:
        if self.at_most is None:
            return ""
        target = f"at most {self.at_most:g} {self.unit}"
        if self.value is None:
            return f"not measured: {target}"
        return f"met: {target}" if self.value <= self.at_most else f"MISSED: {target}"


@dataclass(frozen=True)
class Bench:
    """Commands run in `folder`, which is also their home, and see nothing else of the environment."""

    folder: Path
    path: str
    repeats: int

    def run(self, line: str) -> Sample:
        """Run a shell command, and measure it."""
        env = {"PATH": self.path, "HOME": str(self.folder), "LANG": "C.UTF-8"}
        env |= {"TMPDIR": str(self.folder / "tmp"), "RESTIC_PASSWORD": "bench"}
        with tempfile.TemporaryFile() as errors:
            began = time.perf_counter()
            process = subprocess.Popen(
                ["/bin/sh", "-ec", line],
                cwd=self.folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
            )
            _, process.returncode, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - began
            if process.returncode:
                errors.seek(0)
                raise BenchError(
                    f"`{line}` failed: {errors.read().decode(errors='replace')[-500:]}"
                )
        unit = 1 if os.uname().sysname == "Darwin" else 1024
        return Sample(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6)

    def race(self, commands: Mapping[str, Command], repeats: int = 0) -> dict[str, list[Sample]]:
        """Run the commands in rotation, so that a change in load falls on all alike.

        One whose program is absent gets no samples. What one wrote is flushed before the next starts.
        """
        samples: dict[str, list[Sample]] = {name: [] for name in commands}
        for _ in range(repeats or self.repeats):
            for name, command in commands.items():
                if all(shutil.which(program, path=self.path) for program in command.needs):
                    self.run(command.before)
                    os.sync()
                    samples[name].append(self.run(command.line))
        return samples


def median(samples: list[Sample], per: int = 1) -> float | None:
    """Return the median time in seconds, divided by `per`."""
    return statistics.median(sample.seconds for sample in samples) / per if samples else None


def median_cpu(samples: list[Sample]) -> float:
    """Return the median CPU time, in seconds."""
    return statistics.median(sample.cpu for sample in samples)


def timed(what: str, samples: list[Sample], per: int = 1) -> Figure:
    """Return the median time as a figure, divided by `per`."""
    if not samples:
        return Figure(what, None, "s", note="not installed")
    seconds = [sample.seconds / per for sample in samples]
    cpu = median_cpu(samples) / per
    spread = f"{min(seconds):.3f} to {max(seconds):.3f}" if len(samples) > 1 else "once"
    return Figure(what, median(samples, per), "s", note=f"{spread}; CPU {cpu:.3f}")


def ratio(what: str, ours: float | None, theirs: float | None, at_most: float | None) -> Figure:
    """Return one measure divided by the other, as a figure."""
    return Figure(what, ours / theirs if ours and theirs else None, "×", at_most)
