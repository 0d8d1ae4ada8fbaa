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
from typer.core import TyperCommand, TyperGroup, TyperOption

from lahar.cli.terminal import complain, say, warn
from lahar.domain.errors import LaharError

_COMMANDS_BY_JOB = {
    "Find out what happened": {
        "demo": "Try Lahar on a recorded incident.",
        "replay": "Read an incident's files or a ticket, and say what went wrong.",
        "why": "Explain why a pod was evicted or a job waits.",
        "diagnose": "Say what went wrong in an existing log.",
        "report": "Write an HTML page for the post-mortem.",
        "faults": "List Volcano's known faults, and the releases that have them.",
    },
    "Look things up": {
        "state": "Show the cluster at any moment.",
        "evictions": "List the evictions, and whom each was for.",
        "usage": "Show what each team used, waited for and lost.",
        "events": "List the log's events, by object, type or time.",
    },
    "Try a change before you make it": {
        "lint": "Check a config, queues and jobs for mistakes.",
        "whatif": "Rerun your history with another config, release or node set.",
        "schedule": "Show what the scheduler would do with a snapshot.",
        "simulate": "Run a workload through the scheduler in virtual time.",
        "fuzz": "Search for a workload that breaks a config.",
    },
    "Run on a cluster": {
        "record": "Record a live cluster, without changing it.",
        "ui": "Serve a live page, a JSON API and metrics.",
        "serve": "Schedule a live cluster, in place of Volcano's scheduler.",
    },
    "Manage logs": {
        "import": "Add evidence to a log.",
        "export": "Print a log as JSON lines, with names hidden if you ask.",
        "verify": "Check that a log is intact and its decisions repeat.",
        "tables": "Update a log's SQL tables, and say where they are.",
    },
}
COMMANDS = tuple(name for commands in _COMMANDS_BY_JOB.values() for name in commands)
_LONG_RUNNING = frozenset(_COMMANDS_BY_JOB["Run on a cluster"])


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


class _GroupedByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for job, commands in _COMMANDS_BY_JOB.items():
            if rows := [(name.ljust(width), line) for name, line in commands.items() if name in self.commands]:
                with formatter.section(job):
                    formatter.write_dl(rows)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


def _app(commands: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        cls=_GroupedByJob,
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
    # Start-up alone makes over 100,000. A command that keeps running needs its pauses short.
    gc.set_threshold(100_000 if _LONG_RUNNING.intersection(commands) else 1_000_000, 50, 100)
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
