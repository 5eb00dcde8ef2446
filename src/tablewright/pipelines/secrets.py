"""Masks passwords in text that is stored or printed."""

import re

_IN_ADDRESS = re.compile(r"(://[^\s/:@]{0,256}:)[^\s/]{1,512}@")
_IN_SETTING = re.compile(
    r"""(?i)((?:password|passwd|\bpwd|\bpass)=)('[^']{0,512}'|"[^"]{0,512}"|[^\s&;]+)"""
)


def redact(text: str) -> str:
    """Mask the password of any address or connection string in `text`."""
    return _IN_SETTING.sub(r"\1***", _IN_ADDRESS.sub(r"\1***@", text))
