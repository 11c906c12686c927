"""Progress bars for the structures that have running jobs."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn

from morfast.pipeline.runner import StageProgressCallback


@contextmanager
def show_progress_bars() -> Iterator[StageProgressCallback]:
    """Yield a callback that draws one bar for each structure on stderr, if that is a terminal."""
    console = Console(stderr=True)
    label = TextColumn("{task.description}", markup=False)
    columns = (SpinnerColumn(), label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    task_ids: dict[str, TaskID] = {}
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:

        def update_bar(structure_name: str, stage_name: str, finished_count: int, total_count: int) -> None:
            if structure_name not in task_ids:
                task_ids[structure_name] = progress.add_task(f"{structure_name}: {stage_name}", total=total_count)
            progress.update(task_ids[structure_name], completed=finished_count)
            if finished_count == total_count:
                progress.remove_task(task_ids.pop(structure_name))

        yield update_bar
