"""Redaction of URL credentials in messages, outputs, warnings, log records and tracebacks."""

import logging
import re
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any
from urllib.parse import quote, unquote, urlsplit

MASK = "..."
# A shorter password or query value is masked only inside a URL, because it could be an ordinary word.
MIN_SECRET_LENGTH = 6

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]{0,30}://"
_URL_START = re.compile(rf"\s*(?:\w+::)*{_SCHEME}")
# fsspec chains URLs, as in zip://inner::https://host/archive.zip.
_CHAIN_SEPARATOR = re.compile(rf"::(?={_SCHEME})")
_URL_IN_TEXT = re.compile(rf"{_SCHEME}(?:\S*@)?[^\s'\"]*")

# The credential parts of registered URLs. A pattern cannot find the end of a URL with a space or a quote.
_url_components: set[str] = set()
_secrets: set[str] = set()


def _split_credentials(url: str) -> tuple[str, str, str]:
    """Return the URL without credentials, its user information and its query with any fragment."""
    scheme, _, remainder = url.partition("://")
    # Brackets and non-ASCII characters in a password make urlsplit raise. Only the lengths are used.
    parts = urlsplit("//" + re.sub(r"[^!-~]|[\[\]]", "_", remainder))
    address = remainder[: len(parts.netloc) + len(parts.path)]
    query = remainder[len(address) :]
    # An unescaped "/", "?" or "#" in a password ends the parser's authority before the "@".
    if "@" in query and ":" in parts.netloc and "@" not in address:
        user_info, _, location = remainder.rpartition("@")
        if parts.netloc.rpartition(":")[2].isdigit():  # a port and a query, or a password: hide both
            return f"{scheme}://{MASK}", user_info, query
        public_url, _, query = _split_credentials(f"{scheme}://{location}")
        return public_url, user_info, query
    user_info, _, location = address.rpartition("@")
    if ":" not in user_info:
        user_info = address[: max(parts.netloc.rfind("@"), 0)]
        location = address[len(user_info) :].removeprefix("@")
    return f"{scheme}://{location}", user_info, query


def redact_url(url: str) -> str:
    """Remove the user, password, query and fragment from a URL. Any other string is returned unchanged."""
    if not _URL_START.match(url):
        return url
    return "::".join(_split_credentials(part)[0] for part in _CHAIN_SEPARATOR.split(url))


def _list_encodings(text: str) -> set[str]:
    """Return the forms in which a library can print `text`."""
    decoded = unquote(text)
    quoted = (quote(decoded, safe=safe, errors="replace") for safe in ("", "/", "/?:@!$&'()*+,;="))
    return {text, decoded, repr(text)[1:-1], text.replace(" ", "+"), *quoted}


def _replace_substrings(text: str, substrings: set[str], replacement: str) -> str:
    for substring in sorted(substrings, key=len, reverse=True):
        text = text.replace(substring, replacement)
    return text


def redact_credentials(text: str) -> str:
    """Remove the user, password and query of every URL in a text."""
    text = _replace_substrings(text, _url_components, "")
    return _URL_IN_TEXT.sub(lambda match: redact_url(match[0]), text) if "://" in text else text


def redact_diagnostic(text: str) -> str:
    """Also mask registered passwords and tokens outside a URL, since a server can quote them."""
    return _replace_substrings(redact_credentials(text), _secrets, MASK)


def map_strings(value: Any, function: Callable[[str], str]) -> Any:
    """Apply `function` to each string in nested dictionaries and lists."""
    if isinstance(value, dict):
        return {key: map_strings(item, function) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, function) for item in value]
    return function(value) if isinstance(value, str) else value


def register_credentials(value: Any) -> None:
    """Redact the credentials of each URL in `value`, a string or nested recipe keys, from now on."""
    if isinstance(value, Mapping) and not hasattr(value, "data_vars"):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            register_credentials(item)
    elif isinstance(value, str) and _URL_START.match(value):
        for url in _CHAIN_SEPARATOR.split(value.strip()):
            _register_url(url)


def _register_url(url: str) -> None:
    _, user_info, query = _split_credentials(url)
    if user_info:
        _url_components.update(f"{text}@" for text in _list_encodings(user_info))
    if len(query) > 1:
        _url_components.update(query[0] + text for text in _list_encodings(query[1:]))
    password = user_info.split(":", 1)[-1]
    for secret in (password, *(item.split("=", 1)[-1] for item in query[1:].split("&"))):
        if len(secret) >= MIN_SECRET_LENGTH:
            _secrets.update(_list_encodings(secret))
    # A URL library takes the start of an unescaped password for a port, and prints that alone.
    authority = re.split(r"[/?#]", user_info)[0]
    if authority != user_info and not authority.rpartition(":")[2].isdigit() and ":" in authority:
        _secrets.add(authority)
    if user_info or query:
        _install_hooks()


@cache
def _install_hooks() -> None:
    """Redact warnings, log records and uncaught exceptions, which libraries emit from any thread."""
    format_warning, create_record = warnings.formatwarning, logging.getLogRecordFactory()
    handle_exception = sys.excepthook

    def create_redacted_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = create_record(*args, **kwargs)
        try:
            message = record.getMessage()
        except (TypeError, ValueError):  # logging reports a bad format string itself, without raising
            return record
        if (redacted := redact_diagnostic(message)) != message:
            record.msg, record.args = redacted, ()
        if record.exc_info and (text := _format_if_sensitive(record.exc_info[1])):
            record.exc_info, record.exc_text = None, text
        return record

    def handle_redacted_exception(
        error_type: type[BaseException], error: BaseException, error_traceback: Any
    ) -> None:
        if text := _format_if_sensitive(error):
            print(text, end="", file=sys.stderr)
        else:
            handle_exception(error_type, error, error_traceback)

    warnings.formatwarning = lambda *args, **kwargs: redact_diagnostic(format_warning(*args, **kwargs))
    logging.setLogRecordFactory(create_redacted_record)
    sys.excepthook = handle_redacted_exception


def _format_if_sensitive(error: BaseException | None) -> str | None:
    """Return the redacted traceback of `error`, or None if it contains no credentials."""
    text = "".join(traceback.format_exception(error)) if error else ""
    redacted = redact_diagnostic(text)
    return redacted if redacted != text else None


@contextmanager
def redact_warnings() -> Iterator[None]:
    """Reissue the block's warnings without credentials, for callers that record warning objects."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            yield
    finally:
        for warning in caught:
            message = redact_diagnostic(str(warning.message))
            warnings.warn_explicit(message, warning.category, warning.filename, warning.lineno)
