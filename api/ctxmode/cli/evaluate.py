"""`ctxmode eval`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import click

from ctxmode.cli.shared import json_option, print_json
from ctxmode.evaluation.results import BUDGET, CURVE, Settings
from ctxmode_memory.limits import MAX_BUDGET
from ctxmode_memory.modes.mode import Strategy
from ctxmode_retrieval.embedding.default import MODEL

if TYPE_CHECKING:
    from ctxmode.evaluation.report import Summary

_BUDGET = click.IntRange(1, MAX_BUDGET)
_FOLDER = click.Path(file_okay=False, path_type=Path)


def _budgets(context: click.Context, option: click.Parameter, text: str) -> tuple[int, ...]:
    return tuple(sorted({_BUDGET(part, option, context) for part in text.replace(",", " ").split()}))


@contextmanager
def _bars() -> Iterator[Callable[[str, int, int], None]]:
    """A bar for each stage on a terminal. Elsewhere, a line for each tenth of the questions."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns, terminal = (*Progress.get_default_columns(), MofNCompleteColumn()), sys.stderr.isatty()
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not terminal) as bars:
        tasks, tenths = {stage: bars.add_task(stage, total=None) for stage in ("Storing", "Asking")}, {0}

        def show(stage: str, done: int, total: int) -> None:
            bars.update(tasks[stage], completed=done, total=total)
            if not terminal and stage == "Asking" and 10 * done // total not in tenths:
                tenths.add(10 * done // total)
                click.echo(f"{done:,} of {total:,} questions", err=True)

        yield show


def _print(summary: "Summary") -> None:
    rows = [(summary.title, summary.score)]
    if len(summary.categories) > 1:
        rows += [(f"  {name}", each) for name, each in summary.categories.items()]
    rows += [(f"At {size:,} tokens", each) for size, each in summary.by_budget.items() if size != summary.run["budget"]]
    rows += [(f"Recall@{k}", each) for k, each in summary.recall_at.items()]
    if summary.answers:
        rows += [("Answers: token F1", summary.answers.f1), ("Answers: judged correct", summary.answers.judged_correct)]
    for name, each in rows:
        click.echo(f"{each.mean:.3f}  {each.low:.2f}-{each.high:.2f}  n={each.questions:<6} {name}")
    click.echo("Latency: median {median:.1f} ms, 95th percentile {p95:.1f} ms".format(**summary.milliseconds))


@click.command("eval")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--out", type=_FOLDER, default="eval-results", show_default=True, help="For results.json and report.html."
)
@click.option("--budget", type=_BUDGET, default=BUDGET, show_default=True, help="The budget of the main score.")
@click.option(
    "--curve",
    default=",".join(map(str, CURVE)),
    callback=_budgets,
    metavar="N,N,...",
    show_default=True,
    help="Further budgets to plot.",
)
@click.option(
    "--strategy", type=click.Choice(get_args(Strategy)), help="`window` gets the most recent history that fits."
)
@click.option("--limit", type=click.IntRange(1), help="Only the first so many questions.")
@click.option(
    "--questions",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A translation of a SQuAD-style PATH, whose questions are asked instead.",
)
@click.option("--embedder", metavar="MODEL", help="A sentence-transformers model, or one at --embedder-url.")
@click.option("--embedder-url", metavar="URL", help="An OpenAI-compatible endpoint. Key: $CTXMODE_EMBEDDER_KEY.")
@click.option("--reranker", metavar="MODEL", help="A cross-encoder.")
@click.option("--llm", metavar="MODEL", help="Also answer the questions with this model, and score the answers.")
@click.option("--llm-url", metavar="URL", help="The LLM's OpenAI-compatible endpoint. Key: $CTXMODE_LLM_KEY.")
@click.option("--vector-cache", type=_FOLDER, help="Keeps vectors between runs.  [default: in ctxmode's cache]")
@json_option
def evaluate(
    *,
    path: Path,
    out: Path,
    budget: int,
    curve: tuple[int, ...],
    strategy: Strategy | None,
    limit: int | None,
    questions: Path | None,
    embedder: str | None,
    embedder_url: str | None,
    reranker: str | None,
    llm: str | None,
    llm_url: str | None,
    vector_cache: Path | None,
    as_json: bool,
) -> None:
    """Measure recall on labelled data, in a temporary store.

    PATH is a LoCoMo, LongMemEval or SQuAD-style file, your own labelled JSONL, or a BEIR folder.
    After an interruption, the same command goes on where it stopped.
    """
    from ctxmode.evaluation import run

    if bool(llm) != bool(llm_url):
        raise click.UsageError("--llm and --llm-url go together.")
    if embedder_url and not embedder:
        raise click.UsageError("--embedder-url needs --embedder, the model's name.")
    settings = Settings(strategy, budget, curve, limit)
    models = run.Models(embedder or MODEL, embedder_url or None, reranker or None, llm or None, llm_url or None)
    with _bars() as show:
        summary = run.evaluate(path, out, settings, models, questions=questions, vectors=vector_cache, progress=show)
    if as_json:
        print_json(summary)
    else:
        _print(summary)
        click.echo(f"Report: {out / 'report.html'}")


COMMANDS = [evaluate]
