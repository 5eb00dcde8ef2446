"""Masks passwords, tokens and keys in text that is stored or printed."""

import re

# `user:password@`. A password may hold a slash, but on the web, digits before one are a port.
_PASSWORD = re.compile(
    r"(://[^\s/:@]{0,256}:(?!\d{1,5}[/?#])|(?<!http)(?<!https)://[^\s/:@]{0,256}:)\S{1,512}@"
)
_TOKEN = re.compile(r"(?i)(https?://)[^\s/:@?#]{1,512}(?::\*\*\*)?@")
_NAMES = (
    r"password|passwd|passphrase|secret|token|credentials?|signature|authorization"
    r"|(?:api|access|account|secret|private|subscription|app)[-_]?key|\b(?:pwd|pass)"
)
_QUOTED = r"""'(?:[^'\\\n]|\\.){0,4096}'|"(?:[^"\\\n]|\\.){0,4096}\""""
_SETTING = re.compile(rf"(?i)((?:{_NAMES})=|[?&](?:key|sig|auth)=)(?:{_QUOTED}|[^\s&;]+)")
_ENTRY = re.compile(rf"""(?i)((?:{_NAMES})['"]?(?: ?: ?| = ))b?(?:{_QUOTED})""")
_HEADER = re.compile(
    r"(?i)((?:authorization|x-api-key|password): ?(?:bearer |basic |token )?|\bbearer (?=\S{16}))"
    r"[^\s'\",]+"
)
# As a failed subprocess shows it, too: ['tool', '--password', 'x'].
_OPTION = re.compile(rf"""(?i)(--(?:{_NAMES})(?: |['"], ))(?:{_QUOTED}|[^\s-]\S*)""")
# In a webhook's address, the path is the secret.
_WEBHOOK = re.compile(
    r"(?i)(hooks\.slack\.com/|/api/webhooks/|\.webhook\.office\.com/"
    r"|\b(?:slack|discord|msteams|tgram)://)[^\s'\"]+"
)


def redact(text: str) -> str:
    """Mask the secrets of addresses, connection strings, printed dicts and HTTP headers."""
    text = _TOKEN.sub(r"\1***@", _PASSWORD.sub(r"\1***@", text))
    for pattern in (_SETTING, _ENTRY, _HEADER, _OPTION, _WEBHOOK):
        text = pattern.sub(r"\1***", text)
    return text
