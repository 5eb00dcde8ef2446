"""Splits a SAS program into statements of tokens, dropping comments and data lines."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# No alternative backtracks, and one that runs to the end of the text also consumes it.
_TOKEN = re.compile(
    r"""(?P<skip>\s++|/\*(?:[^*]++|\*(?!/))*+(?:\*/)?)
    |(?P<string>(?P<quoted>'(?:[^']++|'')*+(?P<single>')?|"(?:[^"]++|"")*+(?P<double>")?)
        (?P<suffix>(?:dt|[dtnxb])\b)?)
    |(?P<number>(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:e[+-]?[0-9]++)?)
    |(?P<word>[%&]?[^\W0-9][\w&]*+)
    |(?P<symbol>%['"()]|%\*|[\^~¬<>]=|=:|.)""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_DATA_LINES = {
    **dict.fromkeys(("datalines", "cards", "lines"), ";"),
    **dict.fromkeys(("datalines4", "cards4", "lines4"), ";;;;"),
}


class Token(NamedTuple):
    """`kind` is `word` (in lower case), `number`, `symbol`, `string`, a typed literal's suffix
    (`d`, `dt`, `t`, `x`, `b`), `macro` for text that a macro variable changes, or `unclosed`."""

    kind: str
    text: str
    line: int

    def is_any(self, *texts: str) -> bool:
        """Return whether this is one of these words or symbols, and not a quoted string."""
        return self.kind in ("word", "symbol") and self.text in texts


def statements(program: str) -> Iterator[list[Token]]:
    """Yield each statement's tokens, without the semicolon. Any text is accepted."""
    tokens: list[Token] = []
    position, line = 0, 1
    while match := _TOKEN.match(program, position):
        end = match.end()
        if match["symbol"] == ";":
            if len(tokens) == 1 and tokens[0].is_any(*_DATA_LINES):
                end = _after(program, _DATA_LINES[tokens[0].text], end)
            elif tokens:
                yield tokens
            tokens = []
        elif match["symbol"] == "%*" or (match["symbol"] == "*" and not tokens):
            end = _after(program, ";", end)
        elif not match["skip"]:
            tokens.append(_token(match, line))
        line += program.count("\n", position, end)
        position = end
    if tokens:
        yield tokens


def _after(program: str, terminator: str, start: int) -> int:
    found = program.find(terminator, start)
    return len(program) if found < 0 else found + len(terminator)


def _token(match: re.Match[str], line: int) -> Token:
    if not match["string"]:
        return Token(str(match.lastgroup), match[0].lower(), line)
    quote = match["single"] or match["double"]
    if not quote:
        return Token("unclosed", "", line)
    text = match["quoted"][1:-1].replace(quote * 2, quote)
    suffix = (match["suffix"] or "").lower()
    if quote == '"' and re.search(r"[&%][^\W0-9]", text):
        return Token("macro", text, line)
    if suffix == "n":
        return Token("word", text.lower(), line)
    return Token(suffix or "string", text, line)
