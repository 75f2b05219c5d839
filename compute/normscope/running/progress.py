"""A progress bar on standard error, if that is a terminal."""

import contextlib
import sys
from collections.abc import Callable, Iterator

Show = Callable[[str, float | None], object]
"""Takes what is being done, and the share of it that is finished."""


@contextlib.contextmanager
def progress_bar(first: str) -> Iterator[Show]:
    """Show a progress bar within the block.

    Until the first update, the bar has this text and no share.
    """
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda text, share: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(first, total=None)
        yield lambda text, share: bar.update(task, description=text, total=1, completed=share or 0)
