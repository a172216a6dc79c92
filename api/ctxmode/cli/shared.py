"""What all commands share: opening the store, printing, progress bars and errors."""

import functools
import importlib
import importlib.util
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from pydantic_core import to_jsonable_python

from ctxmode import CtxmodeError, Memory
from ctxmode_memory.protocols import Progress


class Commands(click.Group):
    """Takes each topic's `COMMANDS`, and turns our errors into a message and exit status 1."""

    def __init__(self, *arguments: Any, topics: Sequence[str], **options: Any) -> None:
        super().__init__(*arguments, **options)
        for topic in topics:
            if importlib.util.find_spec(f"ctxmode.cli.{topic}"):
                for command in importlib.import_module(f"ctxmode.cli.{topic}").COMMANDS:
                    self.add_command(command)

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except CtxmodeError as error:
            raise click.ClickException(str(error)) from error


@dataclass(frozen=True)
class Store:
    """The store that the command line names."""

    location: str
    chroma: str | None
    config: Path | None

    def open(self, **options: Any) -> Memory:
        options |= {"chroma": self.chroma} if self.chroma else {}
        config = self.config or Path("ctxmode.toml")
        if self.config or config.exists():
            return Memory.from_config(self.location, config, **options)
        return Memory(self.location, **options)


def store_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --store, --chroma and --config, which the command gets as one `store: Store`."""

    @click.option(
        "--store",
        default="./store",
        envvar="CTXMODE_STORE",
        show_default=True,
        help="A folder, or a postgresql:// URL.",
    )
    @click.option("--chroma", envvar="CTXMODE_CHROMA", metavar="URL", help="A Chroma server to use as the index.")
    @click.option(
        "--config",
        envvar="CTXMODE_CONFIG",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Settings and modes.  [default: ./ctxmode.toml, if it exists]",
    )
    @functools.wraps(command)
    def with_store(store: str, chroma: str | None, config: Path | None, **options: Any) -> None:
        command(store=Store(store, chroma, config), **options)

    return with_store


json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def print_json(value: object) -> None:
    click.echo(json.dumps(to_jsonable_python(value), ensure_ascii=False, indent=2))


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """Shown on standard error, if that is a terminal."""
    from rich.console import Console
    from rich.progress import Progress as Bar

    with Bar(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total or None)
