"""What keeps credentials and alerts private on their way."""

import ipaddress
import os
import ssl
from pathlib import Path

from stereo.support.errors import InputError
from stereo.support.files import PathLike

# OpenSSL's X509_V_ERR_* codes that only strict checking gives. 79, an issuer that is no authority, is not one.
STRICT_ONLY_CODES = frozenset(range(78, 95)) - {79}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def secret_lines(path: PathLike, count: int, contents: str) -> list[str]:
    """Read a file of `count` lines, without ever quoting it."""
    try:
        content = Path(path).read_bytes()
        # Windows PowerShell saves UTF-16 by default.
        text = content.decode("utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}. It should hold {contents}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. It should hold {contents}.") from None
    lines = [line for line in text.splitlines() if line.strip()]
    if len(lines) != count:
        raise InputError(f"{path} must hold {contents}, but has {len(lines)} line(s).")
    return lines


def verifying_context(ca_file: PathLike | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file and os.fspath(ca_file))
    except OSError as error:
        raise InputError(f"{ca_file} is absent, or holds no certificate. Give a certificate in PEM form.") from error


def explain(error: BaseException) -> str:
    """Why a connection could not be made, and what to do."""
    if not isinstance(error, ssl.SSLCertVerificationError):
        return f"{error}. Check its address and port"
    cause = error.verify_message.rstrip(".")
    if error.verify_code in STRICT_ONLY_CODES:
        return (
            f"its certificates fail the strict X.509 check that Python makes from 3.13 on: {cause}. Issue the "
            "authority's certificate with basicConstraints=critical,CA:TRUE and keyUsage=critical,keyCertSign, and the "
            "server's with an authorityKeyIdentifier"
        )
    return f"its certificate is not trusted: {cause}. Give its authority, and the host name that it was issued for"
