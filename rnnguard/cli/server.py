"""`rnnguard server`: the language server."""

from importlib.util import find_spec

import click

from rnnguard.report.errors import UsageError


@click.command()
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # some editors always pass it
def server() -> None:
    """Show findings, axes and quick fixes in an editor.

    Your editor starts this command, and speaks the Language Server Protocol to it on stdin and stdout.
    """
    if not find_spec("pygls"):
        raise UsageError(
            "the language server needs the extra `server`\n"
            "in rnnguard's folder, run `python -m pip install '.[server]'`; or anywhere, `python -m pip install pygls`"
        )
    from rnnguard.server.protocol import serve

    serve()
