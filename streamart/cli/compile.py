"""`streamart compile`: fill the cache of machine code ahead of time."""

import click

from streamart.base import StreamClassifier
from streamart.cli import UserError
from streamart.cli.entry_points import list_all_entry_points
from streamart.cli.models import build_native_model
from streamart.cli.precompile import fill_cache, list_uncached_entry_points
from streamart.jit import cache
from streamart.jit.cpython_api import IS_JIT_ENABLED
from streamart.jit.targets import PORTABLE_TARGETS, get_native_target
from streamart.jit.workers import CompileError
from streamart.storage.codec import MODEL_CLASSES

_MODEL_NAMES = [name for name, cls in MODEL_CLASSES.items() if issubclass(cls, StreamClassifier)]
_PORTABLE_TARGETS = {target.name: target for target in PORTABLE_TARGETS}


@click.command("compile", short_help="Compile the models ahead of time.")
@click.option(
    "--model",
    "-m",
    "specs",
    metavar="NAME",
    multiple=True,
    default=_MODEL_NAMES,
    help="A model to compile. Repeatable.  [default: all]",
)
@click.option(
    "--cpu",
    "target_names",
    type=click.Choice(["native", *_PORTABLE_TARGETS]),
    multiple=True,
    default=["native"],
    show_default=True,
    help="The CPU target. Code for a portable target loads on any CPU that supports it. "
    "Repeatable.",
)
@click.option(
    "--jobs",
    "max_workers",
    type=click.IntRange(min=1),
    metavar="N",
    help="The number of worker processes.  [default: at most one per core]",
)
def command(specs: tuple[str, ...], target_names: tuple[str, ...], max_workers: int | None) -> None:
    """Compile the models to machine code, so that later processes load it from the cache.

    The cache is in NUMBA_CACHE_DIR if that is set, and otherwise in the installed package or the
    user cache directory. It can be made read-only afterwards, as in a container image.
    """
    if not IS_JIT_ENABLED:
        raise UserError("NUMBA_DISABLE_JIT is set, so there is nothing to compile")
    try:
        directory = cache.require_writable_directory()
    except PermissionError as error:
        raise UserError(str(error)) from None
    hint = f"choose from {', '.join(_MODEL_NAMES)}"
    entry_points = list_all_entry_points([build_native_model(spec, hint) for spec in specs])
    for name in target_names:
        target = _PORTABLE_TARGETS.get(name) or get_native_target()
        try:
            fill_cache(list_uncached_entry_points(entry_points, [target]), target, max_workers)
        except (CompileError, OSError) as error:
            raise click.ClickException(str(error)) from None
        click.echo(f"The cache in {directory} is ready for the CPU target {target.name}.")
