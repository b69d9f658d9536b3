"""Which parts of a URL may be shown, and which may be credentials."""

import re
from collections.abc import Iterator, Mapping
from ipaddress import ip_address
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

# fsspec chains URLs with ::, which an IPv6 address or a password may hold too.
_CHAIN = re.compile(r"::(?=[\w+.-]+://)")
# Before an @ these have a container's name. Elsewhere a user's name alone may be a token.
_AZURE = "abfs", "abfss", "az"


def shown(url: str) -> str:
    """Give a URL, or a chain of them, without users, passwords and queries."""
    return "::".join(_parted(link)[0] for link in _CHAIN.split(url))


def without_secrets(text: str, url: str, options: Mapping[str, Any]) -> str:
    """Clean a library's message, which may quote a URL whole, or a piece that it cannot parse."""
    pieces = re.split(r"[:@/?#&=\[\]]", ":".join(_parted(link)[1] for link in _CHAIN.split(url)))
    secrets = {*pieces, *map(unquote, pieces), *_texts_in(options)} - {""}
    text = re.sub(r"[^\s'\"]*://[^\s'\"]*", lambda found: shown(found[0]), text)
    for secret in sorted(secrets, key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
    return text


def _parted(link: str) -> tuple[str, str]:
    """Give what may be shown of one URL, and the rest."""
    scheme, slashes, rest = link.partition("://")
    if parts := _parsed(rest):
        user, _, host = parts.netloc.rpartition("@")
        if scheme.rpartition(":")[2] in _AZURE and parts.password is None:
            user, host = "", parts.netloc
        return f"{scheme}{slashes}{host}{parts.path}", f"{user}:{parts.query}"
    # Only what follows the last @ and comes before any ? is safe in every reading.
    before, at, after = rest.rpartition("@")
    safe = after.partition("?")[0] if at and "?" not in before else ""
    hidden = before + at + after.removeprefix(safe)
    return f"{scheme}{slashes}***{at if safe else ''}{safe}", hidden


def _parsed(rest: str) -> SplitResult | None:
    """Parse what follows a scheme, unless a password with a bare /, ? or # may mislead that."""
    try:
        parts = urlsplit(f"//{rest}", allow_fragments=False)
        if "@" not in parts.path + parts.query or ":" not in parts.netloc:
            return parts
        # A host's name and port look just like a user's name and the start of a password.
        if parts.hostname != "localhost":
            ip_address(parts.hostname or "")  # It raises for a name.
        return parts if parts.password is None and parts.port else None
    except ValueError:
        return None


def _texts_in(options: Mapping[str, Any]) -> Iterator[str]:
    for value in options.values():
        if isinstance(value, Mapping):
            yield from _texts_in(value)
        elif isinstance(value, str):
            yield value
