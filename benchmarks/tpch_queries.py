"""The 22 questions of TPC-H with their validation parameters, and the tables' keys."""

KEYS = {
    "region": ["r_regionkey"],
    "nation": ["n_nationkey"],
    "supplier": ["s_suppkey"],
    "customer": ["c_custkey"],
    "part": ["p_partkey"],
    "partsupp": ["ps_partkey", "ps_suppkey"],
    "orders": ["o_orderkey"],
    "lineitem": ["l_orderkey", "l_linenumber"],
}
NET = "l_extendedprice * (1 - l_discount)"

SHIPPING_PRIORITY = f"""
    select l_orderkey, sum({NET}) as revenue, o_orderdate, o_shippriority
    from customer join orders on o_custkey = c_custkey join lineitem on l_orderkey = o_orderkey
    where c_mktsegment = 'BUILDING'
      and o_orderdate < date '1995-03-15' and l_shipdate > date '1995-03-15'
    group by all"""

QUERIES = {
    1: f"""
        select l_returnflag, l_linestatus, sum(l_quantity) as quantity,
               sum(l_extendedprice) as base_price, sum({NET}) as discounted,
               sum({NET} * (1 + l_tax)) as charged, avg(l_quantity) as mean_quantity,
               avg(l_extendedprice) as mean_price, avg(l_discount) as mean_discount,
               count(*) as lines
        from lineitem where l_shipdate <= date '1998-12-01' - interval 90 day
        group by l_returnflag, l_linestatus""",
    2: """
        with offers as (
            select * from partsupp join supplier on s_suppkey = ps_suppkey
            join nation on n_nationkey = s_nationkey join region on r_regionkey = n_regionkey
            where r_name = 'EUROPE')
        select s_acctbal, s_name, n_name, p_partkey, p_mfgr, s_address, s_phone, s_comment
        from part join offers on ps_partkey = p_partkey
        where p_size = 15 and p_type like '%BRASS'
          and ps_supplycost = (
              select min(o.ps_supplycost) from offers o where o.ps_partkey = p_partkey)
        order by s_acctbal desc, n_name, s_name, p_partkey limit 100""",
    3: f"{SHIPPING_PRIORITY} order by revenue desc, o_orderdate limit 10",
    4: """
        select o_orderpriority, count(*) as late_orders from orders
        where o_orderdate >= date '1993-07-01' and o_orderdate < date '1993-10-01'
          and exists (select 1 from lineitem
                      where l_orderkey = o_orderkey and l_receiptdate > l_commitdate)
        group by 1""",
    5: f"""
        select n_name, sum({NET}) as revenue
        from orders join lineitem on l_orderkey = o_orderkey
        join customer on c_custkey = o_custkey
        join supplier on s_suppkey = l_suppkey and s_nationkey = c_nationkey
        join nation on n_nationkey = s_nationkey join region on r_regionkey = n_regionkey
        where r_name = 'ASIA'
          and o_orderdate >= date '1994-01-01' and o_orderdate < date '1995-01-01'
        group by 1""",
    6: """
        select sum(l_extendedprice * l_discount) as forgone from lineitem
        where l_shipdate >= date '1994-01-01' and l_shipdate < date '1995-01-01'
          and l_discount between 0.05 and 0.07 and l_quantity < 24""",
    7: f"""
        select seller.n_name as from_nation, buyer.n_name as to_nation,
               year(l_shipdate) as year, sum({NET}) as revenue
        from lineitem join orders on o_orderkey = l_orderkey
        join supplier on s_suppkey = l_suppkey join customer on c_custkey = o_custkey
        join nation seller on seller.n_nationkey = s_nationkey
        join nation buyer on buyer.n_nationkey = c_nationkey
        where l_shipdate between date '1995-01-01' and date '1996-12-31'
          and (seller.n_name = 'FRANCE' and buyer.n_name = 'GERMANY'
               or seller.n_name = 'GERMANY' and buyer.n_name = 'FRANCE')
        group by all""",
    8: f"""
        select year, sum(case when origin = 'BRAZIL' then net else 0 end) / sum(net) as share
        from (select extract(year from o_orderdate) as year, {NET} as net, seller.n_name as origin
              from lineitem, orders, part, supplier, customer, nation buyer, nation seller, region
              where o_orderkey = l_orderkey and p_partkey = l_partkey and s_suppkey = l_suppkey
                and c_custkey = o_custkey and buyer.n_nationkey = c_nationkey
                and seller.n_nationkey = s_nationkey and r_regionkey = buyer.n_regionkey
                and r_name = 'AMERICA' and p_type = 'ECONOMY ANODIZED STEEL'
                and o_orderdate between date '1995-01-01' and date '1996-12-31') sales
        group by year""",
    9: f"""
        select n_name, year(o_orderdate) as year,
               sum({NET} - ps_supplycost * l_quantity) as profit
        from lineitem join part on p_partkey = l_partkey join orders on o_orderkey = l_orderkey
        join partsupp on ps_partkey = l_partkey and ps_suppkey = l_suppkey
        join supplier on s_suppkey = l_suppkey join nation on n_nationkey = s_nationkey
        where p_name like '%green%' group by 1, 2""",
    10: f"""
        select c_custkey, c_name, sum({NET}) as lost, c_acctbal, n_name, c_address, c_phone,
               c_comment
        from lineitem join orders on o_orderkey = l_orderkey
        join customer on c_custkey = o_custkey join nation on n_nationkey = c_nationkey
        where l_returnflag = 'R'
          and o_orderdate >= date '1993-10-01' and o_orderdate < date '1994-01-01'
        group by all order by lost desc limit 20""",
    11: """
        with stock as (
            select ps_partkey, ps_supplycost * ps_availqty as worth
            from partsupp join supplier on s_suppkey = ps_suppkey
            join nation on n_nationkey = s_nationkey where n_name = 'GERMANY')
        select ps_partkey, sum(worth) as total from stock group by 1
        having sum(worth) > (select sum(worth) * 0.0001 from stock)""",
    12: """
        select l_shipmode,
               sum(case when o_orderpriority in ('1-URGENT', '2-HIGH') then 1 else 0 end) as high,
               sum(case when o_orderpriority in ('1-URGENT', '2-HIGH') then 0 else 1 end) as low
        from lineitem join orders on o_orderkey = l_orderkey
        where l_shipmode in ('MAIL', 'SHIP')
          and l_shipdate < l_commitdate and l_commitdate < l_receiptdate
          and l_receiptdate >= date '1994-01-01' and l_receiptdate < date '1995-01-01'
        group by 1""",
    13: """
        select placed, count(*) as customers
        from (select c_custkey, count(o_orderkey) as placed
              from customer left join orders
                on o_custkey = c_custkey and o_comment not like '%special%requests%'
              group by 1) each_customer
        group by 1""",
    14: f"""
        select 100.00 * sum(case when p_type like 'PROMO%' then {NET} else 0 end) / sum({NET})
               as promoted
        from lineitem join part on p_partkey = l_partkey
        where l_shipdate >= date '1995-09-01' and l_shipdate < date '1995-10-01'""",
    15: f"""
        with earned as (
            select l_suppkey, sum({NET}) as revenue from lineitem
            where l_shipdate >= date '1996-01-01' and l_shipdate < date '1996-04-01' group by 1)
        select s_suppkey, s_name, s_address, s_phone, revenue
        from supplier join earned on l_suppkey = s_suppkey
        where revenue = (select max(revenue) from earned)""",
    16: """
        select p_brand, p_type, p_size, count(distinct ps_suppkey) as suppliers
        from part join partsupp on ps_partkey = p_partkey
        where p_brand <> 'Brand#45' and p_type not like 'MEDIUM POLISHED%'
          and p_size in (3, 9, 14, 19, 23, 36, 45, 49)
          and ps_suppkey not in (
              select s_suppkey from supplier where s_comment like '%Customer%Complaints%')
        group by all""",
    17: """
        select sum(l_extendedprice) / 7.0 as yearly
        from lineitem join part on p_partkey = l_partkey
        where p_brand = 'Brand#23' and p_container = 'MED BOX'
          and l_quantity < (
              select 0.2 * avg(l_quantity) from lineitem where l_partkey = p_partkey)""",
    18: """
        select c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice,
               sum(l_quantity) as quantity
        from orders join customer on c_custkey = o_custkey join lineitem on l_orderkey = o_orderkey
        where o_orderkey in (
            select l_orderkey from lineitem group by 1 having sum(l_quantity) > 300)
        group by all order by o_totalprice desc, o_orderdate limit 100""",
    19: f"""
        select sum({NET}) as revenue from lineitem join part on p_partkey = l_partkey
        where l_shipmode in ('AIR', 'AIR REG') and l_shipinstruct = 'DELIVER IN PERSON'
          and (p_brand = 'Brand#12' and p_size between 1 and 5 and l_quantity between 1 and 11
               and p_container in ('SM CASE', 'SM BOX', 'SM PACK', 'SM PKG')
            or p_brand = 'Brand#23' and p_size between 1 and 10 and l_quantity between 10 and 20
               and p_container in ('MED BAG', 'MED BOX', 'MED PKG', 'MED PACK')
            or p_brand = 'Brand#34' and p_size between 1 and 15 and l_quantity between 20 and 30
               and p_container in ('LG CASE', 'LG BOX', 'LG PACK', 'LG PKG'))""",
    20: """
        select s_name, s_address from supplier join nation on n_nationkey = s_nationkey
        where n_name = 'CANADA' and s_suppkey in (
            select ps_suppkey from partsupp
            where ps_partkey in (select p_partkey from part where p_name like 'forest%')
              and ps_availqty > (
                  select 0.5 * sum(l_quantity) from lineitem
                  where l_partkey = ps_partkey and l_suppkey = ps_suppkey
                    and l_shipdate >= date '1994-01-01' and l_shipdate < date '1995-01-01'))""",
    21: """
        select s_name, count(*) as kept_waiting
        from lineitem own join orders on o_orderkey = own.l_orderkey
        join supplier on s_suppkey = own.l_suppkey join nation on n_nationkey = s_nationkey
        where n_name = 'SAUDI ARABIA' and o_orderstatus = 'F'
          and own.l_receiptdate > own.l_commitdate
          and exists (select 1 from lineitem other
                      where other.l_orderkey = own.l_orderkey and other.l_suppkey <> own.l_suppkey)
          and not exists (
              select 1 from lineitem late
              where late.l_orderkey = own.l_orderkey and late.l_suppkey <> own.l_suppkey
                and late.l_receiptdate > late.l_commitdate)
        group by 1 order by kept_waiting desc, s_name limit 100""",
    22: """
        with listed as (
            select c_custkey, c_acctbal, substring(c_phone from 1 for 2) as country from customer
            where country in ('13', '17', '18', '23', '29', '30', '31'))
        select country, count(*) as customers, sum(c_acctbal) as balance from listed
        where c_acctbal > (select avg(c_acctbal) from listed where c_acctbal > 0)
          and not exists (select 1 from orders where o_custkey = c_custkey)
        group by 1""",
}
