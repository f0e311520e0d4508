"""The process in which `rnnguard run --fix` runs the script. Its one argument is the file that holds the job."""

import pickle
from pathlib import Path

import click

from rnnguard.cli import CommandGroup, HandOver
from rnnguard.cli.supervisor import Supervisor


@click.group(cls=CommandGroup, invoke_without_command=True)
@click.argument("order", type=click.Path(path_type=Path))
def child(order: Path) -> None:
    raise HandOver(Supervisor(pickle.loads(order.read_bytes())).run)


if __name__ == "__main__":
    child(windows_expand_args=False)
