"""Errors, warnings and notes that carry the parameters they mention as data.

The library names a parameter as Python spells it, and a front end may spell it otherwise:

    raise ValueError(Message("the first row is data: pass ", Parameter("header", False)))
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self


class Parameter(NamedTuple):
    """A parameter, and optionally a value to give it."""

    name: str
    value: Any = None

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value!r}"


class Message(str):
    """Text that remembers its parts: plain text, parameters, and other messages or errors."""

    __slots__ = ("parts",)
    parts: tuple[object, ...]

    def __new__(cls, *parts: object) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = parts
        return message

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.parts


def spelled(text: object, spell: Callable[[Parameter], str]) -> str:
    """Write a message, or the error or warning that holds one, with its parameters respelled."""
    if isinstance(text, Exception) and len(text.args) == 1:
        text = text.args[0]
    if isinstance(text, Message):
        return "".join(spelled(part, spell) for part in text.parts)
    return spell(text) if isinstance(text, Parameter) else str(text)


def bad_parameter(name: str, *complaint: object) -> ValueError:
    """Give the error whose message is a parameter's name and then the complaint."""
    return ValueError(Message(Parameter(name), " ", *complaint))
