"""The `lahar` command."""

import atexit
import errno
import gc
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from keyword import iskeyword
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from lahar.cli.terminal import complain, say, warn
from lahar.domain.errors import LaharError

COMMANDS = (
    *("demo", "replay", "why", "report", "diagnose", "state", "evictions", "usage", "events", "faults"),
    *("lint", "whatif", "schedule", "simulate", "fuzz"),
    *("import", "export", "verify", "tables"),
    *("record", "serve", "ui"),
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"lahar {version('lahar')}")
        raise typer.Exit


def _lahar(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Replay, audit and test the scheduling of Volcano clusters. Start with `lahar demo`."""


class _StrictCommand(TyperCommand):
    """Typer keeps only the last value of an option that is repeated, and says nothing."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            takes_one = isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
            if takes_one and given.count(option) > 1 and not ctx.resilient_parsing:
                raise LaharError(f"{option.opts[0]} was given more than once, and {self.name} takes only one.")
        return super().parse_args(ctx, args)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


def _app(commands: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        callback=_lahar,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 120},
    )
    for name in commands:
        command = import_module(f"lahar.cli.commands.{name}{'_' * iskeyword(name)}").command
        app.command(name, cls=_StrictCommand, short_help=(command.__doc__ or "").partition("\n")[0])(command)
    return app


def main() -> None:
    run([name for name in sys.argv[1:2] if name in COMMANDS] or COMMANDS)


def run(commands: Sequence[str], program: str | None = None) -> None:
    # Folding a log makes millions of objects and no cycles, and the default threshold rescans them all.
    gc.set_threshold(100_000, 50, 100)
    atexit.register(gc.freeze)
    # Start-up that Lahar has no use for: numpy's thread pool, and pydantic's search for plugins.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    logging.getLogger("lahar.replay.importing").handlers = [_Warnings()]
    try:
        _app(commands)(prog_name=program)
    except LaharError as error:
        complain(error.message, error.command)
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        complain(_describe(error))
        sys.exit(2)


def _describe(error: OSError) -> str:
    if error.filename:
        return f"{error.filename}: {error.strerror}"
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        from tempfile import gettempdir

        # Every other file that Lahar writes has a name.
        return f"{error.strerror}, for standard output or a temporary file in {gettempdir()}. TMPDIR names that folder."
    return error.strerror or str(error)
