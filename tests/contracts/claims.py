"""Claims typical of what people ensure. All are true; the benchmark reports how many are proved."""

import tablewright as tw

TABLES = [
    tw.Table(
        "customers",
        columns={"id": "integer", "name": "text", "region": "text", "age": "integer"},
        key="id",
    ),
    tw.Table(
        "orders",
        columns={
            "id": "bigint",
            "customer": "integer",
            "day": "date",
            "shipped": "date",
            "status": "text",
            "quantity": "integer",
            "price": "decimal(10,2)",
            "discount": "decimal(3,2)",
        },
        key="id",
    ),
    tw.Table(
        "cases",
        columns={
            "week": "date",
            "county": "text",
            "cases": "integer",
            "deaths": "integer",
            "rate": "double",
        },
        key=["week", "county"],
    ),
    tw.Table("counties", columns={"county": "text", "people": "integer"}, key="county"),
    tw.Table("visits", columns={"patient": "text", "seen": "timestamp", "score": "double"}),
]

_JOINED = "from orders o join customers c on c.id = o.customer"
_PARENT = tw.references("customer", "customers")

# The query, what it requires, and the claim.
CLAIMS = [
    # Not NULL
    ("select id, status from orders", {}, "id is not null"),
    ("select id, price from orders where price > 0", {}, "price is not null"),
    ("select coalesce(region, 'unknown') as region from customers", {}, "region is not null"),
    (f"select o.customer, c.name {_JOINED}", {}, "customer is not null"),
    ("select week, count(*) as n from cases group by week", {}, "week is not null and n > 0"),
    (
        "select week, sum(cases) as cases from cases group by week",
        {"cases": ["cases is not null"]},
        "cases is not null",
    ),
    (
        "select o.id, c.name from orders o left join customers c on c.id = o.customer",
        {"orders": ["customer is not null", _PARENT], "customers": ["name is not null"]},
        "name is not null",
    ),
    (
        "select upper(trim(name)) as name from customers",
        {"customers": ["name is not null"]},
        "name is not null",
    ),
    (
        "select date_trunc('month', week) as month, max(cases) as peak from cases group by 1",
        {},
        "month is not null",
    ),
    ("select year(week) as year, cases from cases", {}, "year is not null"),
    # Ranges
    (
        "select week, sum(cases) as cases from cases group by week",
        {"cases": ["cases is null or cases >= 0"]},
        "cases is null or cases >= 0",
    ),
    (
        "select id, quantity * price * (1 - discount) as net from orders",
        {"orders": ["quantity > 0", "price >= 0", "discount between 0 and 1"]},
        "net >= 0",
    ),
    (
        "select id, price * (1 - discount) as net, price from orders",
        {"orders": ["price >= 0", "discount between 0 and 1"]},
        "net <= price",
    ),
    (
        "select region, avg(age) as age from customers group by region",
        {"customers": ["age between 0 and 120"]},
        "age between 0 and 120",
    ),
    (
        "select county, min(cases) as low, max(cases) as high from cases group by county",
        {"cases": ["cases is not null"]},
        "low <= high",
    ),
    (
        "select week, sum(deaths) as deaths, sum(cases) as cases from cases group by week",
        {"cases": ["deaths between 0 and cases"]},
        "deaths <= cases",
    ),
    (
        "select week, county, 100000 * cases / people as per_100k "
        "from cases join counties using (county)",
        {"cases": ["cases >= 0"], "counties": ["people > 0"]},
        "per_100k >= 0",
    ),
    (
        "select customer, 100.0 * count(*) filter (where status = 'paid') / count(*) as paid "
        "from orders group by customer",
        {},
        "paid between 0 and 100",
    ),
    (
        "select county, round(deaths / nullif(cases, 0), 3) as fatality from cases",
        {"cases": ["deaths between 0 and cases"]},
        "fatality is null or fatality between 0 and 1",
    ),
    (
        "select c.id, coalesce(sum(o.price), 0) as spent "
        "from customers c left join orders o on o.customer = c.id group by c.id",
        {"orders": ["price >= 0"]},
        "spent >= 0",
    ),
    (
        "select id, shipped - day as wait from orders where shipped is not null",
        {"orders": ["shipped is null or shipped >= day"]},
        "wait >= 0",
    ),
    (
        "select week, county, avg(cases) over (partition by county order by week "
        "rows between 3 preceding and current row) as smooth from cases",
        {"cases": ["cases >= 0"]},
        "smooth >= 0",
    ),
    ("select least(greatest(score, 0), 10) as score from visits", {}, "score between 0 and 10"),
    ("select * from cases where week >= '2020-03-01'", {}, "week >= date '2020-01-01'"),
    (
        "select county, count(distinct week) as weeks, count(*) as n from cases group by county",
        {},
        "weeks between 1 and n",
    ),
    # Accepted values
    (
        "select case when age < 18 then 'child' when age < 65 then 'adult' else 'senior' end "
        "as band from customers",
        {},
        "band in ('child', 'adult', 'senior')",
    ),
    (
        "select id, status from orders where status <> 'void'",
        {"orders": ["status in ('open', 'paid', 'void')"]},
        "status in ('open', 'paid')",
    ),
    (
        "select 'case' as kind, cases as n from cases union all select 'death', deaths from cases",
        {},
        "kind in ('case', 'death')",
    ),
    (
        "select lower(status) as status from orders",
        {"orders": ["status in ('Open', 'Paid')"]},
        "status in ('open', 'paid')",
    ),
    ("select age // 10 * 10 as decade from customers where age >= 0", {}, "decade % 10 = 0"),
    # Keys
    ("select week, sum(cases) as cases from cases group by week", {}, tw.unique("week")),
    (f"select o.id, c.name {_JOINED}", {}, tw.unique("id")),
    (
        "select week, county, people from cases left join counties using (county)",
        {},
        tw.unique("week", "county"),
    ),
    (f"select c.id, c.name, count(*) as n {_JOINED} group by all", {}, tw.unique("id")),
    (
        "select * from visits "
        "qualify row_number() over (partition by patient order by seen desc) = 1",
        {},
        tw.unique("patient"),
    ),
    (
        "with spent as (select customer, sum(price) as total from orders group by customer) "
        "select c.id, s.total from customers c left join spent s on s.customer = c.id",
        {},
        tw.unique("id"),
    ),
    ("select distinct county from cases", {}, tw.unique("county")),
    ("select county, cases from cases where week = date '2024-01-06'", {}, tw.unique("county")),
    # References and totals
    (f"select o.customer, o.price {_JOINED}", {}, _PARENT),
    (
        "select week, sum(cases) as cases from cases group by week",
        {},
        tw.conserves("sum(cases)", "cases"),
    ),
]
