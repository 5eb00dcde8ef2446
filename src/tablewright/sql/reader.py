"""The sqlglot dialect that parses DuckDB's SQL, leaving most functions as they are written.

sqlglot maps functions onto nodes shared between dialects, and some are written back with another
meaning: `jaro_winkler_similarity` becomes case-insensitive. So only the functions that Tablewright
has rules for get their own node types. All others are parsed as `exp.Anonymous`.
"""

from collections.abc import Callable
from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB

_INTERPRETED = """
    abs sign round floor ceil ceiling trunc sqrt ln log exp pow power isnan isinf
    if coalesce ifnull nullif greatest least
    concat concat_ws lower lcase upper ucase length len char_length character_length substr
    substring trim ltrim rtrim left right replace strpos instr contains starts_with ends_with
    split_part md5
    year quarter month week weekofyear day dayofmonth dayofweek isodow dayofyear hour minute second
    epoch time_bucket make_date strftime
    current_date today current_localtimestamp get_current_time random uuid gen_random_uuid
    generate_series range unnest columns grouping
    count count_if countif sum avg min max bool_and bool_or bit_and bit_or stddev stddev_samp
    stddev_pop variance var_samp var_pop covar_pop covar_samp median quantile_cont quantile_disc
    percentile_cont percentile_disc string_agg group_concat listagg list array_agg first any_value
    arg_min arg_max argmin argmax min_by max_by
    row_number rank dense_rank percent_rank cume_dist ntile lag lead first_value last_value
    nth_value
"""
_WITH_A_UNIT = ("DATE_TRUNC", "DATETRUNC", "DATE_DIFF", "DATEDIFF")
_OWN_SYNTAX = ("CAST", "TRY_CAST", "EXTRACT", "POSITION", "OVERLAY")
_KNOWN: dict[str, Any] = DuckDB.parser_class.FUNCTIONS
KEYWORDS = {
    *map(str.upper, DuckDB.generator_class.RESERVED_KEYWORDS),
    *DuckDB.tokenizer_class.KEYWORDS,
}


def _if_unit_is_literal(name: str) -> Callable[[list[exp.Expr]], exp.Expr]:
    """Interpret a call only if its unit is a literal: sqlglot mistakes a column for a keyword."""

    def build(args: list[exp.Expr]) -> exp.Expr:
        literal = args and args[0].is_string
        return _KNOWN[name](args) if literal else exp.Anonymous(this=name, expressions=args)

    return build


class TablewrightDuckDB(DuckDB):
    class Parser(DuckDB.parser_class):  # type: ignore[valid-type,misc]
        FUNCTIONS: ClassVar[dict[str, Any]] = {
            name: _KNOWN[name] for name in _INTERPRETED.upper().split() if name in _KNOWN
        } | {name: _if_unit_is_literal(name) for name in _WITH_A_UNIT}
        FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
            name: parser
            for name, parser in DuckDB.parser_class.FUNCTION_PARSERS.items()
            if name in (*_INTERPRETED.upper().split(), *_OWN_SYNTAX)
        }
