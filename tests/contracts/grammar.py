"""Random queries from a grammar, which is rich in the places where SQL is easily misread.

Every relation has the same column names, so aliases keep hiding columns. A query draws on just a
few columns and constants, so that its parts, and the claims about it, bear on one another.
"""

import random
import re

from tests.contracts import generated

COLUMNS = generated.COLUMNS | {"ts": "timestamp", "tz": "timestamptz", "w": "decimal(38,0)"}
PRECONDITIONS = [
    *generated.PRECONDITIONS,
    ["i in (0, 1, 2)", "day is not null", "ts >= day", "tz >= '2020-01-01'", "s <> ''"],
]
# Each query keeps this many of the choices.
PALETTE = {
    "number": (3, "k, i, i, b, d, f, r, w"),
    "time": (2, "day, ts, day, ts, tz"),
    "n": (3, "0, 0, 1, 1, 2, -1, 0.1, 0.5, 2.5, 1e0, 16777217, 9007199254740993"),
    "quoted": (2, "'1', '0.4', '1.4', '0.1', '2.504', 'nan'"),
    "text": (2, "'a', 'A', '', 'é', 'ß', 'a ', '1'"),
    "date": (
        3,
        "'2020-01-01', '2020-01-01 10:00', '2020-01-01 00:00:00+00', '3000-01-01 (BC)', "
        "'0001-01-01', '3000-01-01', 'infinity', '-infinity'",
    ),
    "unit": (2, "year, month, week, day, hour, second, century, decade, millennium, isoyear, dow"),
}
# A rule's choices are separated by ";". In <x:ab>, columns come from the sources a and b.
_RULES = """
query = <select>; <select>; <select>; <joined>; <joined>; <grouped>; <grouped>; <windowed>;
    <combined>; <keyed>; <keyed>; <timed>; <timed>; <listed>;
    with <table> as (<relation>) <query>; with u as (<relation>), t as (<relation>) <query>
select = select <distinct> <items> from <source> a <where> <ending>
joined = select <distinct> <items:ab> from <source> a <join> <source> b on <on:ab> <where:ab>;
    select <items:abc> from <source> a <next> <join> <table> c on <on:bc> <where:abc>;
    select a.k, b.k as i, c.k as b from <table> a <next> <join> <table> c on <on:bc> <where:abc>;
    select k, <item:ab> from <source> a <join> <source> b using (k) <where:ab>;
    select k, a.k as x, c.k as y from t a <join> u b using (k) <join> t c using (k);
    select <star> from (select i, <number> as k from t) a <join>
        (select <number> as b, k from u) b using (k) <more>;
    select <items> from <source> a <semi> join <source> b on <on:ab> <where>
next = , <table> b; , <table> b; cross join u b; <join> <table> b on <on:ab>
more = ; ; union all select k, k, k from t; where k > <n>
star = *; *; a.*, b.b; b.*, a.i; * exclude (i); * replace (<n> as k)
grouped = select <key> as <name>, <aggregate> as <name> from <source> a <where> <group> <having>;
    select <number>, <aggregate> as <name> from <source> a <where> <group> <having> <ending>;
    select <aggregate> as <name>, <aggregate> as y from <source> a <where> <having>;
    select a.k, <aggregate:ab> as <name> from <source> a <join> u b on <on:ab> group by a.k
group = group by 1; group by all; group by <number>; group by 1, <key>; group by 1, <odd>;
    group by rollup (1); group by <number>, <number>
having = ; ; having <number> <is> <n>; having <aggregate> <is> <n>; having (select <number>) > <n>
windowed = select <column>, <window> as <name> from <source> a <where> <qualify> <ending>;
    select <column>, <x> as <name> from <source> a qualify <rank> over (<partition>) = 1;
    select <column>, <rank> over v as y from <source> a window v as (<partition>)
qualify = ; ; qualify <number> <is> <n>; qualify <window> <is> <n>
window = <rank> over (<partition> order by <column> <frame>); <rank> over (<partition>);
    <aggregate> over (<partition> order by <column> <frame>);
    <neighbour> over (<partition> order by <column> <frame>)
rank = row_number(); row_number(); row_number(order by <column>); rank(); dense_rank();
    rank(order by <column>); ntile(2); cume_dist(); percent_rank()
neighbour = lag(<x>); lead(<x>, 0); lag(<x>, 1, <n>); first_value(<x>); nth_value(<x>, 2);
    last_value(<x> ignore nulls); first_value(<x> order by <column>)
partition = ; partition by <column>; partition by <column>; partition by <odd>
frame = ; ; rows between current row and current row; rows 1 preceding;
    range between 1 preceding and 1 following; rows between 1 following and 2 following;
    groups between 1 preceding and current row exclude ties; rows current row exclude current row
combined = <arm> <set> <arm>; <arm> <set> <arm> <set> <arm>; (<arm> limit 1) <set> <arm> <ending>
arm = select <x> as k, <n> as i from <table> a <where>; select <number>, k as i from t a <where>
set = union; union all; union all; intersect; intersect all; except; except all; union by name
keyed = select distinct on (<key>) <column>, <x> as <name> from <source> a <ending>;
    select distinct <column>, <key> as <name> from <source> a;
    select distinct on (<odd>) <column> from <source> a;
    select distinct <column>, md5(<odd>::text) as y from <source> a;
    select <column> from <source> a where k = <x>;
    select <column> from <source> a group by 1, <odd>
key = <column>; <column>; <number>; <x>; <s>; <t>
odd = a; a; #2; #3; 1; 2; random(); a.*; columns('^i$'); (k, i); (select <column>); rowid
timed = select <time>, <t> as x, <part> as y from <source> a where <time> <within>;
    select <time>, date_trunc('<unit>', <time>) as x from t a where <time> <within>;
    select <time>, <t> as x from t a where <time> is not null;
    select day, ts, tz, <part> as y from t a where <time> <is> <time> and <time> <within>
within = between <date> and <date>; between '3000-01-01 (BC)' and '3000-01-01'; <is> <date>;
    <is> <typed>; in (<date>, <typed>); is not null
listed = select <number> from t a where <number> <not> in (<constant>, <constant>);
    select <number> from t a where <number> <not> between <constant> and <constant>;
    select <number>, case <number> when <constant> then 1 when <constant> then 2 end as y from t a
constant = <n>; <quoted>; <quoted>; <column>; null
source = <table>; <table>; <table>; <table>; <table>; (<relation>)
table = t; u
relation = select * from <table> a <where>; select * replace (<x> as <number>) from t a <where>;
    select distinct on (<column>) * from t a; from t union all from u; from u limit 1;
    select * from t a qualify <rank> over (<partition>) = 1;
    select * from u a(i, k); select a.* from t a <join> u b on <on:ab>
join = join; join; left join; left join; right join; full join
semi = semi; anti
on = <column> = <column>; <dot>k = <dot>k; <dot>k = <column>; <column> = <column> and <test>
distinct = ; ; ; ; distinct
where = ; where <test>; where <test>
ending = ; ; ; ; ; limit 1; limit 50%; order by <column> limit 2; order by all offset 1
items = <column>, <item>; <item>, <item>; <column>, <item>, <item>
item = <x> as <name>; <x> as <name>; <column> as <name>; <s> as s; <test> as p; <t> as ts
name = x; y; <number>; <number>
column = <dot><number>
x = <column>; <column>; <column>; <column>; <column>; <column>; <n>; <x> <operator> <x>;
    (<x> <operator> <x>); -<column>; <unary>(<x>); <choice>(<x>, <x>); round(<x>, <digits>);
    cast(<x> as <type>); cast(<x> as <type>); case when <test> then <x> else <x> end;
    <choice>(<column>, <quoted>); if(<test>, <x>, null); length(<s>); [<x>, <x>][<digits>];
    <subquery>; <part>
operator = +; -; *; /; //; %; +; -
unary = abs; sign; floor; ceil; round; sqrt; exp; ln; trunc; hash; -hash; try
choice = coalesce; greatest; least; nullif; ifnull; pow
digits = 0; 1; 6; -1; null
type = integer; bigint; double; real; decimal(9,1); decimal(38,20); hugeint; utinyint; boolean
subquery = (select <aggregate:z> from u z <where:az>); (select <column:az> from u z limit 1);
    (select <x:z> as <number> from (select k from u) z where <number> > <n> limit 1);
    (select max(<column>) from u z); (select <number>)
aggregate = count(*); count(<x>); count(distinct <x>); sum(<x>); sum(<column>); min(<x>); max(<x>);
    avg(<x>); median(<x>); sum(distinct <x>); count_if(<test>); any_value(<x>); first(<x>);
    arg_max(<x>, <column>); stddev(<x>); product(<x>); sum(<x> order by <column>);
    sum(<x>) filter (where <test>); count(*) filter (where <test>); bool_and(<test>)::integer
s = <dot>s; <dot>s; <dot>s; <text>; upper(<s>); lower(<s>); trim(<s>); <s> || <s>; concat(<s>, <s>);
    cast(<x> as text); substr(<s>, <n>); split_part(<s>, <s>, 2); left(<s>, <dot>i % 3);
    replace(<s>, <s>, <s>); regexp_replace(<s>, 'a', <s>); alias(<column>); typeof(<column>)
t = <dot><time>; <dot><time>; <typed>; date_trunc('<unit>', <t>); cast(<t> as <moment>);
    <t> + interval 1 month; <t> - interval 3000 year; time_bucket(interval 1 day, <t>);
    time_bucket(interval 1 week, <t>, <typed>); <choice>(<t>, <date>); <dot>day + <dot>i
typed = cast(<date> as <moment>)
moment = date; date; timestamp; timestamp; timestamptz; timestamp_s
part = extract(<unit> from <t>); year(<t>); month(<t>); day(<t>); <dot>day - cast(<t> as date);
    date_diff('<unit>', <t>, <t>); date_diff('<unit>', <dot><time>, <dot><time>)
is = =; =; <; <=; >; >=; !=; is distinct from; is not distinct from
not = ; not
test = <column> <is> <n>; <column> <is> <n>; <column> <is> <column>; <x> <is> <x>;
    <column> is <not> null; <column> is <not> null; <column> <is> <quoted>; <s> <is> <text>;
    <t> <within>; <column> <not> in (<constant>, <constant>); <x> <not> between <n> and <x>;
    <test> and <test>; <test> or <test>; not <test>; (<test>) is not true; <test> is <not> null;
    <column> <not> in (select <column:z> from u z <where:az>); isfinite(<column>); isnan(<x>);
    <not> exists (from u z where <on:az>); <column> <is> all (select <column:z> from u z);
    <s> <not> like 'a%'; random() < 0.5
"""
RULES = {
    name: [" ".join(choice.split()) for choice in choices.split(";")]
    for name, choices in re.findall(r"^(\w+) = (.*(?:\n .*)*)", _RULES, re.M)
}


def query(seed):
    """Return a query over t and u, which DuckDB may well refuse."""
    rng = random.Random(seed)
    rules = RULES | {n: rng.sample(text.split(", "), size) for n, (size, text) in PALETTE.items()}

    def expand(name, sources, depth):
        if name == "dot":
            bare = rng.random() < (0.7 if len(sources) == 1 else 0.03)
            return "" if bare else f"{rng.choice(sources)}."
        # The first choices are the simplest.
        text = rng.choice(rules[name] if depth < 6 or name in PALETTE else rules[name][:2])
        inner = "a" if name in ("source", "relation") else sources
        return re.sub(r"<(\w+)(?::(\w+))?>", lambda m: expand(m[1], m[2] or inner, depth + 1), text)

    return expand("query", "a", 0)
