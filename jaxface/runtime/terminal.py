"""Tables, notes and progress bars."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

from jaxface.runtime.text import printable


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """A `progress(done, total)` callback that draws a bar on standard error, if that is a terminal
    or a notebook."""
    if not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        yield lambda done, total: None  # rich is slow to import
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task(printable(title), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def note(message: object) -> None:
    """Tell the user something, leaving standard output to the results."""
    print(printable(message), file=sys.stderr, flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns that are also Markdown."""
    cells = [[printable(cell).replace("|", r"\|") for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)
