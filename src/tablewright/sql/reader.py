"""The sqlglot dialect that parses DuckDB's SQL, leaving most functions as they are written.

sqlglot maps functions onto nodes shared between dialects, and some are written back with another
meaning: `jaro_winkler_similarity` becomes case-insensitive. So only the functions that Tablewright
has rules for get their own node types. All others are parsed as `exp.Anonymous`.
"""

from typing import Any

from sqlglot import Token, TokenType, exp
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
_OWN_SYNTAX = "cast try_cast extract position overlay and or case exists"
_UNINTERPRETED = {*DuckDB.parser_class.FUNCTIONS, *DuckDB.parser_class.FUNCTION_PARSERS} - {
    *f"{_INTERPRETED} {_OWN_SYNTAX}".upper().split()
}
# Added to a name to hide it from the parser, which cannot be subclassed where sqlglot is compiled.
# SQL that holds this character is refused before it gets here.
_MARK = "\0"
KEYWORDS = {
    *map(str.upper, DuckDB.generator_class.RESERVED_KEYWORDS),
    *DuckDB.tokenizer_class.KEYWORDS,
}


class TablewrightDuckDB(DuckDB):
    # Older sqlglot would turn `x[2]` into `x[1]` in the tree. Each index stays as it is written.
    INDEX_OFFSET = 0

    def parse(self, sql: str, **options: Any) -> list[exp.Expr | None]:
        tokens = self.tokenize(sql)
        for at, token in enumerate(tokens):
            name = token.text.upper()
            following = [each.token_type for each in tokens[at + 1 : at + 4]]
            if name not in _UNINTERPRETED or following[:1] != [TokenType.L_PAREN]:
                continue
            # sqlglot would mistake a column that gives the unit for a keyword.
            if name not in _WITH_A_UNIT or following[1:] != [TokenType.STRING, TokenType.COMMA]:
                token.text += _MARK
        # Older sqlglot takes the `:n` of `x[:n]` for a parameter. It reads `x[:+n]` as meant.
        for at in reversed(range(2, len(tokens))):
            before = [each.token_type for each in tokens[at - 2 : at]]
            if before == [TokenType.L_BRACKET, TokenType.COLON] and tokens[at].text.isidentifier():
                tokens.insert(at, Token(TokenType.PLUS, "+"))
        trees = self.parser(**options).parse(tokens, sql)
        for node in (node for tree in trees if tree for node in tree.walk()):
            if isinstance(node.this, str) and node.this.endswith(_MARK):
                node.set("this", node.this.removesuffix(_MARK))
            elif isinstance(node, exp.Bracket):
                node.set("offset", 1)
        return trees
