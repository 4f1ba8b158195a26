"""An address may carry credentials. They serve to connect, and are neither stored nor shown."""

import re
import shlex
from urllib.parse import quote, unquote

# Passwords are often typed without escapes, so the login ends at the first `@` that leaves a well-formed address.
_ADDRESS = re.compile(
    r"(?P<scheme>[\w+.-]+://)"
    r"(?:(?P<user>[^/:?]*)(?::(?P<password>.*?))?@)??"
    r"(?P<place>(?:\[[^]]*]|[^/:?@]*)(?::\d+)?(?:/[^?@]*)?)"
    r"(?:\?(?P<query>\w+=.*))?",
    re.DOTALL,
)
_SECRET_KEY = r"[\w.-]*(?:pass(?:word|wd|phrase)?|pwd|token|secret|(?<!ssl)key|credentials?|sig(?:nature)?|_connect)="
_SECRET_IN_TEXT = re.compile(rf"(?i)(?<=[?&;]){_SECRET_KEY}\S*")
_LOGIN_IN_TEXT = re.compile(r"(?<=://)(?:[^\s/:\[]*:(?:(?!\d+\b)[^@\n]*)?\S*@|[^\s/]+@)")
_BARE_LOGIN = re.compile(r"^[^\s/\\:]+:(?![/\\]).*@")  # the scheme was forgotten
_DATABASES = ("postgres", "mysql", "mssql")
_ADDRESS_ARGUMENT = re.compile(r"(?P<key>[+~\w.]*(?:uri|address)=)(?P<quote>['\"]?)(?P<value>.*)(?P=quote)", re.DOTALL)


def public(address: str) -> str:
    """The address without its credentials. A database's user stays, as its driver looks the password up by it."""
    if not (parts := _ADDRESS.fullmatch(address)):
        return hide(_BARE_LOGIN.sub("", address))
    user = f"{parts['user']}@" if parts["user"] and address.startswith(_DATABASES) else ""
    options = (parts["query"] or "").split("&")
    query = "&".join(option for option in options if "=" in option and not re.match(_SECRET_KEY, option, re.I))
    return parts["scheme"] + user + parts["place"] + "?" * bool(query) + query


def escaped(address: str) -> str:
    """The address with its login percent-encoded, so that every library finds the same host in it."""
    if not (parts := _ADDRESS.fullmatch(address)) or parts["user"] is None:
        return address
    login = (quote(unquote(part), safe="") for part in parts.group("user", "password") if part is not None)
    return f"{parts['scheme']}{':'.join(login)}@{address[parts.start('place') :]}"


def hide(text: str) -> str:
    """Any text, less the credentials of the addresses in it."""
    return _SECRET_IN_TEXT.sub("...", _LOGIN_IN_TEXT.sub("", text))


def public_argument(argument: str) -> str:
    if parts := _ADDRESS_ARGUMENT.fullmatch(argument):
        return parts["key"] + parts["quote"] + public(parts["value"]) + parts["quote"]
    return hide(argument)


def public_command(command: str) -> str:
    """A shell command that still runs, once the credentials come from the environment."""
    try:
        words = shlex.split(command)
    except ValueError:
        return hide(command)
    cleaned = list(map(public_argument, words))
    return command if cleaned == words else shlex.join(cleaned)
