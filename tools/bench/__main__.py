"""python -m tools.bench [ROW]...: prints a Markdown table. A missed target is shown, and is no error."""

import compileall
import os
import platform
import sys
import tempfile
from pathlib import Path

import click

from governor.formats.shipped import PACKAGE
from tools.bench.inputs import extent, make_tree
from tools.bench.measure import Bench, BenchError
from tools.bench.rows import ON_THE_TREE, ROWS


@click.command()
@click.argument("rows", nargs=-1, type=click.Choice(list(ROWS)))
@click.option(
    "--inputs",
    type=click.Path(path_type=Path),
    default=".tools/bench",
    help="The folder with the Django wheel, and the peers' virtual environment in peers/.",
)
@click.option("--repeats", type=click.IntRange(1), default=5, help="Samples for each median.")
def main(rows: tuple[str, ...], inputs: Path, repeats: int) -> None:
    """Measure whole commands beside their peers: every row, or those named."""
    chosen = {name: ROWS[name] for name in rows or ROWS}
    programs = (Path(sys.executable).parent, os.environ["PATH"], inputs.absolute() / "peers/bin")
    compileall.compile_dir(PACKAGE, quiet=1)
    click.echo(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    with tempfile.TemporaryDirectory(prefix="bench") as folder:
        bench = Bench(Path(folder), os.pathsep.join(map(str, programs)), repeats)
        (bench.folder / "tmp").mkdir()
        if set(chosen.values()) & set(ON_THE_TREE):
            if (wheel := next(inputs.glob("[Dd]jango-5.2-*.whl"), None)) is None:
                raise click.ClickException(
                    f"{inputs} has no Django 5.2 wheel; `make bench` gets it"
                )
            make_tree(bench.folder / "tree", wheel)
            files, size = extent(bench.folder / "tree")
            click.echo(f"The tree has {files:,} files and {size / 1e6:.0f} MB.")
        click.echo(f"The load was {os.getloadavg()[0]:.2f} at the start.\n")
        click.echo("| Row | What | Measured | Target | Notes |\n| --- | --- | --- | --- | --- |")
        try:
            for name, row in chosen.items():
                for each in row(bench):
                    value = "absent" if each.value is None else f"{each.value:.3g} {each.unit}"
                    click.echo(f"| {name} | {each.what} | {value} | {each.verdict} | {each.note} |")
        except BenchError as error:
            raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
