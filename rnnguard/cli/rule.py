"""`rnnguard rule`: the rules' manual."""

import json
import sys
from dataclasses import asdict

import click

from rnnguard import rules
from rnnguard.cli.options import echo
from rnnguard.report.catalogue import RuleInfo, find_rule
from rnnguard.report.terminal import wants_colour


@click.command()
@click.argument("selector", metavar="[CODE|NAME]", required=False)
@click.option("--all", "every_rule", is_flag=True, help="Explain every rule.")
@click.option("--output-format", type=click.Choice(["text", "json"]), default="text", show_default=True)
def rule(selector: str | None, every_rule: bool, output_format: str) -> None:
    """List the rules, or explain one, such as RG101 or batch-time-swap."""
    catalogue = rules.catalogue()
    chosen = catalogue if selector is None else (find_rule(catalogue, selector),)
    if output_format == "json":
        entries = [asdict(each) for each in chosen]
        echo(json.dumps(entries if selector is None else entries[0], indent=2) + "\n")
    elif selector is None and not every_rule:
        name_width = max(len(each.name) for each in chosen)
        echo("".join(f"{each.code}  {each.name:{name_width}}  {_summary(each)}\n" for each in chosen))
    else:
        _show_markdown("\n".join(map(_manual, chosen)))


def _summary(info: RuleInfo) -> str:
    return f"{info.summary} (advice)" if info.is_advice else info.summary


def _manual(info: RuleInfo) -> str:
    switch = f"Advice only; `--extend-select {info.code}` makes it a finding.\n\n" if info.is_advice else ""
    return f"# {info.code} {info.name}\n\n{switch}{info.doc.strip()}\n"


def _show_markdown(markdown: str) -> None:
    if not wants_colour(sys.stdout):
        echo(markdown)
        return
    from rich.console import Console
    from rich.markdown import Markdown

    Console().print(Markdown(markdown))
