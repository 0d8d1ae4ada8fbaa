"""The `lahar` command."""

import atexit
import gc
import os
import sys
from importlib import import_module
from pkgutil import iter_modules

import typer

from lahar.cli import commands
from lahar.cli.terminal import complain
from lahar.domain.errors import LaharError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def lahar() -> None:
    """Replay, audit and test the scheduling of Volcano clusters."""


for module in iter_modules(commands.__path__):
    app.command(module.name.rstrip("_"))(import_module(f"{commands.__name__}.{module.name}").command)


def main() -> None:
    # Folding a log makes millions of objects and no cycles, and the default threshold rescans them all.
    gc.set_threshold(100_000, 50, 100)
    atexit.register(gc.freeze)
    # Start-up that Lahar has no use for: numpy's thread pool, and pydantic's search for plugins.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    try:
        app()
    except LaharError as error:
        complain(error.message, error.command)
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
        sys.exit(2)
