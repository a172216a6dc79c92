"""The `ctxmode` command. Each module holds the commands of one topic, and imports what is slow only when it runs."""

import click

from ctxmode.cli.shared import Commands

_TOPICS = ("entries", "prompts", "pins", "state", "knowledge", "transfer", "serve", "mcp", "evaluate", "upkeep")


@click.group(cls=Commands, topics=_TOPICS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ctxmode")
def main() -> None:
    """Store conversations and documents, and assemble prompts within a token budget."""
