"""The `streamart` command. Each subcommand is the `command` in the module of the same name."""

import functools
import gc
import importlib
import sys

import click

from streamart.jit import on_compile
from streamart.version import __version__

COMMANDS = ("evaluate", "run", "serve", "inspect", "compile")

EXIT_INTERRUPTED = 130  # 128 + SIGINT


class UserError(click.ClickException):
    """An invalid option or input: one message on standard error, and exit status 2."""

    exit_code = 2


class LazyGroup(click.Group):
    """A group that imports only the invoked subcommand, to reduce startup time."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="streamart")
@click.pass_context
def cli(ctx: click.Context) -> None:
    """Online classifiers for unbounded data streams with concept drift."""
    ctx.with_resource(on_compile(_print_compile_notice))


@functools.cache
def _print_compile_notice() -> None:
    """Print the notice once. Unlike `click.echo`, `print` writes above a progress bar."""
    print("Compiling the model. Later runs use the cache.", file=sys.stderr, flush=True)


def main() -> None:
    gc.set_threshold(20_000)  # Rows are allocated in thousands and have no reference cycles.
    sys.setswitchinterval(0.0002)  # Limits how long the prefetch thread holds the GIL.
    try:
        cli(prog_name="streamart")
    finally:
        gc.freeze()  # Excludes numba's objects from the garbage collection at exit.
