"""The program and its list of commands."""

import gc
import io
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from entroscale._core.version import __version__
from entroscale.cli._cluster import cluster
from entroscale.cli._denormalize import denormalize
from entroscale.cli._dependence import dependence
from entroscale.cli._embed import embed
from entroscale.cli._fit import fit
from entroscale.cli._frame import OWN_PROCESS, as_command
from entroscale.cli._graph import graph
from entroscale.cli._normalize import normalize
from entroscale.cli._outliers import outliers
from entroscale.cli._spread import spread
from entroscale.cli._terminal import Summary

_OBJECTS_BETWEEN_COLLECTIONS = 500_000

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_COMMANDS: dict[str, list[Callable[..., Summary]]] = {
    "Entropic affinities": [graph, embed, cluster, spread, outliers],
    "Divisive normalization": [fit, normalize, denormalize, dependence],
}
for _panel, _functions in _COMMANDS.items():
    for _function in _functions:
        app.command(rich_help_panel=_panel)(as_command(_function))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"entroscale {__version__}")
        raise typer.Exit


@app.callback()
def _entroscale(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find each point's own scale: entropic affinities and divisive normalization."""


def main() -> None:
    """Run the command line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Searching Numba's and SciPy's modules for garbage, as they load and again at the exit,
    # would take a quarter of a small job's time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        app(prog_name="entroscale", obj=OWN_PROCESS)
    finally:
        if "torch" not in sys.modules:  # Triton would report its objects as leaks.
            gc.freeze()
