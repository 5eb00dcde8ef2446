"""What the datasets of Stata, SPSS and SAS can hold, and how they display it."""

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from math import nextafter

from tablewright.declarations.labels import Labels, Language
from tablewright.errors import LimitError, SchemaError

STATA_LONG = range(-2_147_483_647, 2_147_483_621)
"""The values of Stata's widest integer. Those above it are its missing values."""

_FIXED = re.compile(r"(?:%-?|F)?(?P<width>\d+)\.(?P<decimals>\d+)f?")


@dataclass(frozen=True)
class Program:
    """One program's rules. Sizes are in bytes of UTF-8, and numbers stay below `largest`."""

    title: str
    language: Language
    name_pattern: str
    name_rule: str
    name_size: int
    reserved: str
    label_size: int
    text_size: int
    smallest: float
    largest: float
    first_day: str
    time_formats: Mapping[str, str]
    number_format: str
    text_mark: str

    def check_name(self, name: str) -> None:
        if not re.fullmatch(self.name_pattern, name) or len(name.encode()) > self.name_size:
            problem = f"a name has {self.name_rule}"
        elif re.fullmatch(self.reserved, name):
            problem = "that word is reserved"
        else:
            return
        raise SchemaError(
            f"{self.title} cannot have a column {name!r}: {problem}. Rename the column, or export "
            "a query that does."
        )

    def held_labels(self, labels: Labels) -> Labels:
        """Return the labels without those of codes that the format cannot label at all."""
        if self.language == "sas":  # SAS keeps them outside the dataset.
            return labels._replace(values={}, special={})
        if self.language == "spss":
            return labels._replace(special={})
        codes = labels.values.items()
        return labels._replace(
            values={c: text for c, text in codes if isinstance(c, int) and int(c) in STATA_LONG},
            special={mark: text for mark, text in labels.special.items() if mark != "._"},
        )

    def fixed_format(self, width: int, decimals: int) -> str:
        decimals = min(decimals, 15)
        return self.number_format.format(min(max(width, decimals + 2, 8), 32), decimals)

    def translated(self, display: str | None) -> str | None:
        """Return this program's spelling of any program's format of fixed decimals."""
        match = _FIXED.fullmatch(display or "")
        return match and self.fixed_format(int(match["width"]), int(match["decimals"]))


PROGRAMS = {
    "stata": Program(
        title="Stata",
        language="stata",
        name_pattern=r"[^\W\d]\w{0,31}",
        name_rule="up to 32 letters, digits and underscores, and starts with no digit",
        name_size=128,
        reserved=r"_all|_b|_coef|_cons|_[nN]|_pi|_pred|_rc|_skip|byte|int|long|float|double"
        r"|str(L|\d{1,3}|1\d{3}|20[0-3]\d|204[0-5])|if|in|using|with",
        label_size=320,
        text_size=2_000_000_000,
        smallest=0,
        largest=2.0**1023,
        first_day="0100-01-01",
        time_formats={"date": "%td", "timestamp": "%tc", "time": "%tcHH:MM:SS"},
        number_format="%{}.{}f",
        text_mark=r"%.*s$",
    ),
    "spss": Program(
        title="SPSS",
        language="spss",
        name_pattern=r"[^\W\d_][\w.@#$]*(?<!\.)",
        name_rule="up to 64 bytes of letters, digits and _.@#$, and starts with a letter",
        name_size=64,
        reserved=r"(?i)all|and|by|eq|ge|gt|le|lt|ne|not|or|to|with",
        label_size=256,
        text_size=32_767,
        smallest=0,
        largest=nextafter(sys.float_info.max, 0),  # From here on: missing, LOWEST and HIGHEST.
        first_day="1582-10-15",
        time_formats={"date": "DATE11", "timestamp": "DATETIME20", "time": "TIME8"},
        number_format="F{}.{}",
        text_mark="A(HEX)?[0-9]",
    ),
    "xpt": Program(
        title="SAS",
        language="sas",
        name_pattern=r"(?a)[^\W\d]\w*",
        name_rule="up to 32 letters from A to Z, digits and underscores, and starts with no digit",
        name_size=32,
        reserved=r"(?i)_(n|error|numeric|character|all)_",
        label_size=256,
        text_size=32_767,
        smallest=2.0**-260,
        largest=2.0**249,  # ReadStat's limit. IBM's floats reach 2^252.
        first_day="1582-01-01",
        time_formats={"date": "DATE9.", "timestamp": "DATETIME20.", "time": "TIME8."},
        number_format="{}.{}",
        text_mark=r"\$",
    ),
}


def check_labels(program: Program, name: str, labels: Labels, width: int, position: int) -> None:
    """Raise if the program would cut or lose a label.

    `width` is that of the longest text. `position` counts the earlier columns with value labels.
    """
    if problem := _label_problem(program, labels.label or ""):
        step = "Shorten it"
    elif problem := _value_label_problem(program, f"{name}{position}", labels, width):
        step = f"Write the labels in place of the codes with decode=[{name!r}]"
    else:
        return
    raise LimitError(
        f"Column {name!r}: {program.title} {problem}. {step}, or leave all labels out with "
        "labels=False."
    )


def _label_problem(program: Program, label: str) -> str | None:
    if program.language == "stata" and len(label) > 80:
        return "holds 80 characters of a column's label"
    if len(label.encode()) > program.label_size:
        return f"holds {program.label_size} bytes of a column's label"
    return "holds no NUL character in a label" if "\0" in label else None


def _value_label_problem(program: Program, set_name: str, labels: Labels, width: int) -> str | None:
    if not (meanings := [*labels.values.values(), *labels.special.values()]):
        return None
    size = 32_000 if program.language == "stata" else 120
    if any(len(label.encode()) > size or "\0" in label for label in meanings):
        return f"holds {size:,} bytes of a value label, and no NUL character"
    if program.language == "stata":
        if len(set_name) > 32:
            return f"would call its value labels {set_name!r}, which is longer than 32 characters"
        return None
    texts = [code for code in labels.values if isinstance(code, str)]
    # pyreadstat widens the column to the longest code, but counts its characters.
    if any(len(code.encode()) > max(8, width, *map(len, texts)) for code in texts):
        return "has no label for a code that is wider than every value"
    if any(code.endswith(" ") or "\0" in code for code in texts):
        return "has no label for a code with a trailing space or a NUL character"
    if any(isinstance(code, int) and abs(code) >= 2**53 for code in labels.values):
        return "has no label for a code from 2^53 up"
    return None
