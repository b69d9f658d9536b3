"""The command line. Its modules import the library inside their commands, so help is quick."""

from entroscale.cli._app import app, main

__all__ = ["app", "main"]
