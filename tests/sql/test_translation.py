"""Functions translated for PostgreSQL give DuckDB's answers, on awkward values too."""

import datetime as dt
import functools
import itertools
import os
import random
import struct

import duckdb
import pytest

import tablewright as tw
from tests.refresh.helpers import load
from tests.refresh.test_meaning import each

PATTERNS = int(os.environ.get("TABLEWRIGHT_PATTERNS", "30"))


@pytest.fixture
def postgres(postgres_url):
    with tw.open(postgres_url) as store:
        yield store


@functools.cache
def plain_duckdb(tz="UTC"):
    return duckdb.connect().execute(f"set TimeZone = '{tz}'; set threads = 1")


def differences(store, columns, values, expressions, tz="UTC"):
    """List disagreements with plain DuckDB: the expression, the row, and both answers."""
    if values is not None:
        load(store, "t", f"id integer, {columns}", *((n, *row) for n, row in enumerate(values)))
    plain, table = plain_duckdb(tz), store.table("t").read().sort_by("id")
    plain.register("t", table)
    found = []
    for expression in expressions:
        query = f"select {expression} as v from t order by id"
        ours, theirs = store.sql(query)["v"], plain.sql(query).to_arrow_table()["v"]
        if getattr(theirs.type, "tz", None):
            # Python never equates times of two zones in a repeated hour.
            theirs = theirs.cast(ours.type)
        pairs = zip(table.to_pylist(), ours.to_pylist(), theirs.to_pylist(), strict=True)
        found += [(expression, row, a, b) for row, a, b in pairs if a != b and a == a][:2]
        found += [(expression, ours.null_count)] * (ours.null_count != theirs.null_count)
    return found


def test_everyday_patterns(postgres):
    texts = ["J10.1", "j11", "U07", "Ann@Ex.org", " a  b\tc\n", "", "x\ny", "ÅSE øye", "٣", None]
    texts += ["\u212a", "0047-12", "a\\b[c]", "flu fever", "éb é", "a\vb"]
    expressions = r"""
        s ~ '^[A-Z]\d\d(\.\d)?$'; s !~ 'U.*'; s ~* 'åse'; s similar to 'J.*'; s not similar to 'x.y'
        regexp_matches(s, 'k', 'i'); regexp_matches(s, '(?i)^j(09|1[01])'); s ~ 'x$'; s ~ '\bb'
        regexp_full_match(s, 'x.y', 's'); regexp_full_match(s, '[^@\s]+@[^@\s]+\.[a-z]{2,}')
        regexp_full_match(s, '[\p{L} ]+'); s ~ '[[:upper:]]'; s ~ '\w\s\w'; s ~ '[]\\]'; s ~ 'a.*?g'
        s ~ ''; s ~ 'a{,2}'; s ~ '\x41'; regexp_extract(s, '\d+'); regexp_extract(s, '(x)?a', 1)
        regexp_extract(s, '(.*)@(.*)', 2); regexp_extract(s, '^(?P<a>[A-Z])(\d+)(\.\d)?', 3)
        regexp_extract(s, 'flu|fever', 0, 'i'); regexp_replace(s, '\s+', ' ', 'g')
        regexp_replace(s, '[^0-9]', '', 'g'); regexp_replace(s, '^0*', '')
        regexp_replace(s, '.', '')
        regexp_replace(s, '(\w)(\w)', '\2\1[\0\\&]', 'g'); regexp_split_to_array(s, '\s+')
    """
    assert differences(postgres, "s text", zip(texts), each(expressions)) == []


def random_pattern(rng, depth=2):
    pieces = []
    for _ in range(rng.randint(1, 3)):
        if rng.random() < 0.1:
            pieces.append(rng.choice(["^", "$", r"\b"]))
            continue
        atom = rng.choice(["a", "b", "-", "[ab]", ".", r"\W"])
        if depth and rng.random() < 0.35:
            branches = [random_pattern(rng, depth - 1) for _ in range(rng.choice([1, 1, 2]))]
            atom = f"{rng.choice(['(', '(', '(?:'])}{'|'.join(branches)})"
        pieces.append(atom + rng.choice(["", "", "", "*", "+", "?", "{1,2}", "{2}"]))
    return "".join(pieces)


def test_random_patterns_agree_or_are_refused(postgres):
    rng, located = random.Random(5), 0
    texts = ["".join(text) for size in range(5) for text in itertools.product("ab-", repeat=size)]
    differences(postgres, "s text", zip(texts), [])
    for _ in range(PATTERNS):
        pattern = f"'{random_pattern(rng)}'"
        tests = [f"[s ~ {pattern}, s similar to {pattern}]"]
        groups = ", ".join(f"regexp_extract(s, {pattern}, {group})" for group in range(3))
        assert differences(postgres, None, None, tests) == []
        for places in (f"[{groups}]", rf"regexp_replace(s, {pattern}, '<\0>', 'g')"):
            try:
                assert differences(postgres, None, None, [places]) == []
                located += 1
            except tw.DefinitionError as error:
                assert "The pattern" in str(error)
    assert located > PATTERNS / 2


@pytest.mark.parametrize(
    ("call", "why"),
    [
        ("regexp_extract(s, 'Mr|Mrs')", "several ways"),
        ("regexp_extract(s, '<.*?>')", "lazy"),
        ("regexp_replace(s, 'a*', '-', 'g')", "match nothing"),
        ("regexp_matches(s, s)", "varying pattern"),
        ("regexp_matches(s, 'a(?i)b')", r"has \(\?"),
        ("regexp_matches(s, 'a{300}')", "255"),
        ("now() at time zone 'CET'", "CET"),
    ],
)
def test_what_would_differ_is_refused(postgres, call, why):
    load(postgres, "t", "s text", ("Mrs",))
    with pytest.raises(tw.DefinitionError, match=why):
        postgres.sql(f"select {call} from t")


def test_a_pattern_as_a_check(store):
    table = store.table("t", columns={"ICD": "text"}, checks=[r"icd similar to '[A-Z]\d\d'"])
    table.insert([{"ICD": "J10"}])
    with pytest.raises(tw.ContractError):
        table.insert([{"ICD": "J10\n"}])


def test_text_and_lists(postgres):
    texts, numbers = ["a-b-c", "é😀x", "", "-", None], [-7, -2, 0, 1, 2, 7, None]
    lists = [["a", None, "b"], [], [None], None, ["-"]]
    rows = [(s, n, items) for (s, items) in zip(texts, lists, strict=True) for n in numbers]
    expressions = """
        lpad(s, n, '0'); rpad(s, n, 'xy'); repeat(s, n); translate(s, 'aé-', 'xe'); sha256(s)
        ascii(s); chr(n + 90); s[n]; s[2:n]; s[n:]; s[:n]; s[n:-2]; l[n]; l[n:2]; l[2:]; len(l)
        array_length(l); list_contains(l, 'a'); list_contains(l, s); list_contains([1, n], 2.0)
        array_to_string(l, ','); string_split(s, '-'); string_split(s, '')[2]; [s, 'x']
        string_split('a-b', s); round(sin(radians(n)) + atan2(n, pi()), 9)
    """
    assert differences(postgres, "s text, n integer, l text[]", rows, each(expressions)) == []


@pytest.mark.parametrize(
    "query",
    [
        "select n from t union all select '007'",
        "select 'Total' as n union all select n from t group by n",
        "select d from t union select '2020-01-02' union select null",
        "select n from t union select n + 1 from t union all (select 'x' order by 1)",
        "select n, s from t except select '5', 'a'",
    ],
)
def test_a_union_with_text_is_text(store, query):
    rows = "select 5 as n, date '2020-01-02' as d, 'a' as s union all select 10, null, 'b'"
    with duckdb.connect() as plain:
        plain.execute(f"create table t as {rows}")
        store.table("t").replace(plain.table("t").to_arrow_table())
        expected = sorted(plain.sql(query).fetchall(), key=repr)
    store.refresh(tw.derived("mixed", query))
    for result in (store.sql(query), store.table("mixed").read()):
        assert sorted((tuple(row.values()) for row in result.to_pylist()), key=repr) == expected


def test_doubles_as_text(postgres):
    rng = random.Random(1)
    values = [0.0, -0.0, 1.0, 0.1, 1e-4, 9e-5, 2.0**53, 5e-324, 1.7976931348623157e308, None]
    values += [float(word) for word in ("nan", "inf", "-inf")]
    values += [float(f"{rng.randint(-999, 999)}e{power}") for power in range(-9, 30) for _ in "abc"]
    values += [rng.random() * 10**power for power in range(12, 20) for _ in range(40)]
    values += [1e23, *struct.unpack("100d", rng.randbytes(800))]
    assert differences(postgres, "f double", zip(values), ["f::text", "f || '%'"]) == []


def test_try_cast_of_numbers(postgres):
    texts = [" 1 ", "1.5", "-2.5", "1_000", "+3", ".5", "1.", "", "-", ".", "1.2.3", "1,5", "<5"]
    texts += ["128", "-128", "127.5", "999.995", "9" * 30, "1__0", "_1", "1 2", "NaN", "-inf", None]
    kinds = ["tinyint", "integer", "bigint", "decimal(5,2)", "double"]
    expressions = [f"try_cast(s as {kind})" for kind in kinds]
    assert differences(postgres, "s text", zip(texts), expressions) == []
    with pytest.raises(tw.QueryError):
        postgres.sql("select try_cast(s || 'e1' as integer) from t")


def test_reading_dates(postgres):
    texts = ["2024-1-5", "2024/01/05", "2024-01-05T10:00", "2024-01-05 23:59:59.5", "20240105"]
    texts += ["24-01-05", "2024-02-30", "2024-13-01", "05/01/2024", "31/02/2024", " 5/1/2024 ", ""]
    texts += ["2024-01-05 10:07:09", "2024-01-05 x", "2024-01/05", "unknown", "202415", None]
    formats = ["%d/%m/%Y", "%Y%m%d", "%Y-%m-%d %H:%M:%S"]
    expressions = ["try_cast(s as date)", *(f"try_strptime(s, '{form}')" for form in formats)]
    expressions.append("strptime(if(id = 4, s, null), '%Y%m%d')")
    assert differences(postgres, "s text", zip(texts), expressions) == []
    with pytest.raises(tw.QueryError):
        postgres.sql("select strptime(s, '%Y%m%d') from t")


def test_calendar(postgres):
    texts = ["2000-02-29", "2001-02-28", "2024-01-31 12:00", "2024-02-29 06:00", "2021-01-03"]
    texts += ["2024-03-31 02:30", "2024-10-27 02:30", "1969-12-31 23:59:59.9995", "2024-04-30"]
    moments = [*map(dt.datetime.fromisoformat, texts), None]
    units = ("year", "quarter", "month", "week", "day", "hour")
    expressions = [f"date_sub('{unit}', a, b)" for unit in units] + each("""
        date_diff('week', a, b); age(a, b); year(age(a::date, b::date)); month(age(a, b))
        epoch(a - b); yearweek(a); weekday(a); dayname(a); monthname(a::date); last_day(a)
        strftime(a, '%a %A %d %b %B %%'); date_add(a::date, 3); date_add(a, interval 1 month)
        a + to_days(id) - to_years(1); a at time zone 'Europe/Oslo'; epoch_ms(a)
        a::timestamptz at time zone 'America/New_York'; timezone('UTC', a::timestamptz)
        to_timestamp(id * 86400.5); epoch_ms(id * 17000000001); a::date at time zone 'Asia/Tokyo'
    """)
    rows = itertools.product(moments, repeat=2)
    assert differences(postgres, "a timestamp, b timestamp", rows, expressions) == []


def test_a_condition_reads_columns_in_any_letter_case(store):
    table = store.table("t", columns={"Patient ID": "integer", "birthYear": "integer"})
    table.insert([{"Patient ID": n, "birthYear": 2000 + n} for n in range(4)])
    assert table.count('"Patient ID" > 0 and BIRTHYEAR < 2003') == 2
    assert table.delete("birthYear = (select max(birthYear) from t)").removed == 1
    load(store, "u", "Id integer, birthYear text", (1, "x"), (2, "y"))
    assert table.count("exists (from u where id = \"Patient ID\" and birthYear || '' < 'y')") == 1
    assert table.count("exists (from u where id + 2000 = t.birthYear)") == 2
    assert table.keep('"patient id" = ?', [1]).removed == 2


@pytest.mark.parametrize(
    ("tz", "change"),
    [
        ("America/New_York", "2026-03-08T07:00Z"),
        ("Europe/Oslo", "2026-10-25T01:00Z"),
        ("Asia/Kolkata", "2026-03-01T00:00Z"),
        ("UTC", "2026-03-01T00:00Z"),
    ],
)
def test_instants_around_a_change_of_clocks(postgres_url, tz, change):
    times = [
        dt.datetime.fromisoformat(change) + dt.timedelta(days=days, minutes=minutes, seconds=0.5)
        for days in (-30, -7, -1, 0, 1, 30)
        for minutes in (-100, -30, 0, 40)
    ]
    expressions = each("""
        a - b; a - b::date; a + interval 1 day; a - interval 7 day; interval 1 month + a
        date_add(a, interval 30 day); a + interval 24 hour; date_diff('hour', b::date, a)
        time_bucket(interval 1 day, a); time_bucket(interval 6 hour, a::timestamp)
    """)
    for unit in ("minute", "hour", "day", "week", "month"):
        expressions += [f"date_diff('{unit}', a, b)", f"date_sub('{unit}', a, b)"]
        expressions += [f"date_trunc('{unit}', a)"]
    pairs = itertools.product(times, times)
    with tw.open(postgres_url, tz=tz) as store:
        assert not differences(store, "a timestamptz, b timestamptz", pairs, expressions, tz)


def test_a_double_near_a_half_is_rounded_by_its_exact_value(postgres):
    values = [(n / 1000,) for n in range(-3005, 3005, 10)] + [(0.125,), (1e12 + 0.25,), (None,)]
    expressions = [f"round(x * {10**n}, {2 - n})" for n in range(4)] + ["round(x::real, 2)"]
    assert not differences(postgres, "x double", values, expressions)
