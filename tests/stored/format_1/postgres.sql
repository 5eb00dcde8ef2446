SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA _tablewright;
CREATE SCHEMA _tw_anon;
CREATE SCHEMA _tw_main;
CREATE SCHEMA _tw_restricted;
CREATE SCHEMA anon;
CREATE SCHEMA restricted;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE _tablewright.commits (
    version bigint NOT NULL,
    "time" timestamp with time zone,
    author text,
    message text,
    run text,
    token text,
    detail text
);
CREATE TABLE _tablewright.entries (
    key text NOT NULL,
    value text
);
CREATE TABLE _tablewright.ledger_details (
    run bigint NOT NULL,
    document text NOT NULL
);
CREATE TABLE _tablewright.ledger_marks (
    key text NOT NULL,
    value text NOT NULL
);
CREATE TABLE _tablewright.ledger_pipelines (
    name text NOT NULL,
    state text NOT NULL
);
CREATE TABLE _tablewright.ledger_runs (
    id bigint NOT NULL,
    tick bigint NOT NULL,
    pipeline text NOT NULL,
    slot bigint NOT NULL,
    cause text NOT NULL,
    token text,
    state text NOT NULL,
    reason text NOT NULL,
    started double precision NOT NULL,
    ended double precision,
    errors integer NOT NULL,
    warnings integer NOT NULL,
    messages integer NOT NULL,
    versions text,
    last_slot bigint,
    slots bigint
);
CREATE TABLE _tablewright.ledger_ticks (
    id bigint NOT NULL,
    command text NOT NULL,
    state text NOT NULL,
    host text NOT NULL,
    pid bigint NOT NULL,
    started double precision NOT NULL,
    ended double precision
);
CREATE TABLE _tablewright.notes (
    space text,
    key text,
    value text
);
CREATE TABLE _tw_anon.t1 (
    c1 integer,
    c2 text,
    c3 bigint,
    valid_from bigint
);
CREATE TABLE _tw_anon.t1_past (
    c1 integer,
    c2 text,
    c3 bigint,
    valid_from bigint,
    valid_to bigint
);
CREATE TABLE _tw_anon.t2 (
    c1 integer,
    c2 text,
    c3 bigint,
    c4 text,
    valid_from bigint
);
CREATE TABLE _tw_anon.t2_past (
    c1 integer,
    c2 text,
    c3 bigint,
    c4 text,
    valid_from bigint,
    valid_to bigint
);
CREATE TABLE _tw_anon.t3 (
    c1 text,
    c2 numeric(38,0),
    c3 bigint,
    c4 bigint,
    valid_from bigint
);
CREATE TABLE _tw_anon.t3_past (
    c1 text,
    c2 numeric(38,0),
    c3 bigint,
    c4 bigint,
    valid_from bigint,
    valid_to bigint
);
CREATE TABLE _tw_anon.t3_state_operator_0 (
    x1_county text,
    n bigint,
    x3_count bigint,
    x4_total numeric(38,0),
    x7_maximum bigint
);
CREATE TABLE _tw_main.t10 (
    c1 double precision,
    valid_from bigint
);
CREATE TABLE _tw_main.t10_past (
    c1 double precision,
    valid_from bigint,
    valid_to bigint
);
CREATE TABLE _tw_main.t10_state_operator_0 (
    n bigint,
    x2_count bigint,
    x3_total numeric(38,0)
);
CREATE TABLE _tw_main.t11 (
    c1 date,
    c2 text,
    valid_from bigint
);
CREATE TABLE _tw_main.t11_past (
    c1 date,
    c2 text,
    valid_from bigint,
    valid_to bigint
);
CREATE TABLE _tw_main.t4 (
    c1 boolean,
    c2 smallint,
    c3 smallint,
    c4 integer,
    c5 bigint,
    c6 numeric(38,0),
    c7 real,
    c8 double precision,
    c9 numeric(9,2),
    c10 text,
    c11 bytea,
    c12 date,
    c13 time without time zone,
    c14 timestamp without time zone,
    c15 timestamp with time zone,
    c16 text[],
    valid_from bigint
);
CREATE TABLE _tw_main.t4_past (
    c1 boolean,
    c2 smallint,
    c3 smallint,
    c4 integer,
    c5 bigint,
    c6 numeric(38,0),
    c7 real,
    c8 double precision,
    c9 numeric(9,2),
    c10 text,
    c11 bytea,
    c12 date,
    c13 time without time zone,
    c14 timestamp without time zone,
    c15 timestamp with time zone,
    c16 text[],
    valid_from bigint,
    valid_to bigint
);
CREATE TABLE _tw_restricted.t5 (
    c1 text,
    c2 bigint,
    valid_from bigint
);
CREATE TABLE _tw_restricted.t5_past (
    c1 text,
    c2 bigint,
    valid_from bigint,
    valid_to bigint
);
CREATE TABLE _tw_restricted.t6 (
    c1 text,
    c2 bigint,
    valid_from bigint
);
CREATE TABLE _tw_restricted.t6_past (
    c1 text,
    c2 bigint,
    valid_from bigint,
    valid_to bigint
);
CREATE TABLE _tw_restricted.t7 (
    c1 bigint,
    c2 text,
    c3 text,
    c4 text,
    c5 text,
    c6 boolean,
    c7 text,
    c8 text,
    c9 text,
    c10 text,
    c11 timestamp with time zone,
    c12 integer,
    c13 text,
    valid_from bigint
);
CREATE TABLE _tw_restricted.t7_past (
    c1 bigint,
    c2 text,
    c3 text,
    c4 text,
    c5 text,
    c6 boolean,
    c7 text,
    c8 text,
    c9 text,
    c10 text,
    c11 timestamp with time zone,
    c12 integer,
    c13 text,
    valid_from bigint,
    valid_to bigint
);
CREATE TABLE _tw_restricted.t8 (
    c1 bigint,
    c2 bigint,
    c3 text,
    c4 text,
    c5 text,
    c6 text,
    c7 timestamp with time zone,
    valid_from bigint
);
CREATE TABLE _tw_restricted.t8_past (
    c1 bigint,
    c2 bigint,
    c3 text,
    c4 text,
    c5 text,
    c6 text,
    c7 timestamp with time zone,
    valid_from bigint,
    valid_to bigint
);
CREATE TABLE _tw_restricted.t9 (
    c1 bigint,
    c2 text,
    c3 text,
    valid_from bigint
);
CREATE TABLE _tw_restricted.t9_past (
    c1 bigint,
    c2 text,
    c3 text,
    valid_from bigint,
    valid_to bigint
);
CREATE VIEW anon.cases AS
 SELECT stored.c1 AS id,
    stored.c2 AS county,
    stored.c3 AS n
   FROM ( SELECT t1.c1,
            t1.c2,
            t1.c3
           FROM _tw_anon.t1) stored;
CREATE VIEW anon.cases_quarantine_totals AS
 SELECT stored.c1 AS id,
    stored.c2 AS county,
    stored.c3 AS n,
    stored.c4 AS conditions
   FROM ( SELECT t2.c1,
            t2.c2,
            t2.c3,
            t2.c4
           FROM _tw_anon.t2) stored;
CREATE VIEW anon.totals AS
 SELECT stored.c1 AS county,
    stored.c2 AS n,
    stored.c3 AS reports,
    stored.c4 AS most
   FROM ( SELECT t3.c1,
            t3.c2,
            t3.c3,
            t3.c4
           FROM _tw_anon.t3) stored;
CREATE VIEW public.ages AS
 SELECT stored.c1 AS age
   FROM ( SELECT t10.c1
           FROM _tw_main.t10) stored;
CREATE VIEW public.arrivals AS
 SELECT stored.c1 AS day,
    stored.c2 AS site
   FROM ( SELECT t11.c1,
            t11.c2
           FROM _tw_main.t11) stored;
CREATE VIEW public.types AS
 SELECT stored.c1 AS "boolean",
    stored.c2 AS tinyint,
    stored.c3 AS "smallint",
    stored.c4 AS "integer",
    stored.c5 AS "bigint",
    stored.c6 AS hugeint,
    stored.c7 AS "real",
    stored.c8 AS double,
    stored.c9 AS "decimal(9,2)",
    stored.c10 AS text,
    stored.c11 AS blob,
    stored.c12 AS date,
    stored.c13 AS "time",
    stored.c14 AS "timestamp",
    stored.c15 AS timestamptz,
    stored.c16 AS "text[]"
   FROM ( SELECT t4.c1,
            t4.c2,
            t4.c3,
            t4.c4,
            t4.c5,
            t4.c6,
            t4.c7,
            t4.c8,
            t4.c9,
            t4.c10,
            t4.c11,
            t4.c12,
            t4.c13,
            t4.c14,
            t4.c15,
            t4.c16
           FROM _tw_main.t4) stored;
CREATE VIEW restricted.patients AS
 SELECT stored.c1 AS id,
    stored.c2 AS age
   FROM ( SELECT t5.c1,
            t5.c2
           FROM _tw_restricted.t5) stored;
CREATE VIEW restricted.patients_correction_decisions AS
 SELECT stored.c1 AS decision_id,
    stored.c2 AS correction_id,
    stored.c3 AS decision,
    stored.c4 AS reason,
    stored.c5 AS decided_by,
    stored.c6 AS decided_user,
    stored.c7 AS decided_at
   FROM ( SELECT t8.c1,
            t8.c2,
            t8.c3,
            t8.c4,
            t8.c5,
            t8.c6,
            t8.c7
           FROM _tw_restricted.t8) stored;
CREATE VIEW restricted.patients_corrections AS
 SELECT stored.c1 AS correction_id,
    stored.c2 AS id,
    stored.c3 AS variable,
    stored.c4 AS prior,
    stored.c5 AS value,
    stored.c6 AS prior_known,
    stored.c7 AS evidence_type,
    stored.c8 AS evidence_ref,
    stored.c9 AS proposed_by,
    stored.c10 AS proposed_user,
    stored.c11 AS proposed_at,
    stored.c12 AS variable_id,
    stored.c13 AS fingerprint
   FROM ( SELECT t7.c1,
            t7.c2,
            t7.c3,
            t7.c4,
            t7.c5,
            t7.c6,
            t7.c7,
            t7.c8,
            t7.c9,
            t7.c10,
            t7.c11,
            t7.c12,
            t7.c13
           FROM _tw_restricted.t7) stored;
CREATE VIEW restricted.patients_corrections_stale AS
 SELECT stored.c1 AS correction_id,
    stored.c2 AS variable,
    stored.c3 AS reason
   FROM ( SELECT t9.c1,
            t9.c2,
            t9.c3
           FROM _tw_restricted.t9) stored;
INSERT INTO _tablewright.commits VALUES (1, '2027-01-02 16:08:26.30602+00', 'postgres', NULL, NULL, NULL, '{"tables": {"1": [3, 0, 0]}}');
INSERT INTO _tablewright.commits VALUES (2, '2027-01-02 16:08:26.316583+00', 'postgres', 'Rename count', NULL, NULL, '{"tables": {"1": [0, 0, 0]}}');
INSERT INTO _tablewright.commits VALUES (3, '2027-01-02 16:08:26.403968+00', 'postgres', NULL, NULL, NULL, '{"tables": {"3": [2, 0, 0]}}');
INSERT INTO _tablewright.commits VALUES (4, '2027-01-02 16:08:26.410801+00', 'postgres', NULL, NULL, NULL, '{"tables": {"1": [1, 1, 1]}}');
INSERT INTO _tablewright.commits VALUES (5, '2027-01-02 16:08:26.446656+00', 'postgres', NULL, NULL, NULL, '{"tables": {"4": [1, 0, 0]}}');
INSERT INTO _tablewright.commits VALUES (6, '2027-01-02 16:08:26.464428+00', 'postgres', NULL, NULL, NULL, '{"tables": {"6": [2, 0, 0], "5": [2, 0, 0]}}');
INSERT INTO _tablewright.commits VALUES (7, '2027-01-02 16:08:26.483861+00', 'postgres', 'Propose a correction', NULL, NULL, '{"tables": {"7": [1, 0, 0]}}');
INSERT INTO _tablewright.commits VALUES (8, '2027-01-02 16:08:26.494913+00', 'postgres', 'Accept correction 1 of restricted.patients', NULL, NULL, '{"tables": {"8": [1, 0, 0], "5": [0, 1, 0]}}');
INSERT INTO _tablewright.commits VALUES (9, '2027-01-02 16:08:26.507595+00', 'postgres', 'Propose a correction', NULL, NULL, '{"tables": {"7": [1, 0, 0]}}');
INSERT INTO _tablewright.commits VALUES (10, '2027-01-02 16:08:26.526677+00', 'postgres', NULL, NULL, NULL, '{"tables": {"2": [1, 0, 0], "3": [1, 0, 2], "10": [1, 0, 0]}}');
INSERT INTO _tablewright.commits VALUES (11, '2027-01-02 16:08:26.558158+00', 'postgres', 'load for 2026-03-02 06:00', '1', 'load@2026-03-02T06:00:00Z', '{"tables": {"11": [2, 0, 0]}}');
INSERT INTO _tablewright.commits VALUES (12, '2027-01-02 16:08:26.583144+00', 'postgres', 'load for 2026-03-03 06:00', '3', 'load@2026-03-03T06:00:00Z', '{"tables": {"11": [2, 0, 0]}}');
INSERT INTO _tablewright.entries VALUES ('local/indexes/1', '{"built":["t1_6ebcf86cc04a","t1_c81325ad0540","t1_dc58ef95e9b0"],"analyzed":0}');
INSERT INTO _tablewright.entries VALUES ('release/first', '{"ordinal":1,"version":1,"amended":false,"time":"2027-01-02T16:08:26.308662+00:00"}');
INSERT INTO _tablewright.entries VALUES ('table/anon.cases', '{"id":1,"name":"anon.cases","kind":"table","hidden":false,"options":{"checks":[{"kind":"predicate","sql":"id > 0"}]},"states":{},"oldest":0,"kept":[],"epoch":0,"layouts":[{"since":1,"columns":[[1,"id","integer"],[2,"county","text"],[3,"count","integer"]],"key":["id"]},{"since":2,"columns":[[1,"id","integer"],[2,"county","text"],[3,"n","integer"]],"key":["id"]},{"since":2,"columns":[[1,"id","integer"],[2,"county","text"],[3,"n","bigint"]],"key":["id"]}]}');
INSERT INTO _tablewright.entries VALUES ('table/anon.cases_quarantine_totals', '{"id":2,"name":"anon.cases_quarantine_totals","kind":"quarantine","hidden":false,"options":{},"states":{},"oldest":0,"kept":[],"epoch":0,"layouts":[{"since":3,"columns":[[1,"id","integer"],[2,"county","text"],[3,"n","bigint"],[4,"conditions","text"]],"key":[]}]}');
INSERT INTO _tablewright.entries VALUES ('companions/quarantine/anon.totals', '{"1":"anon.cases_quarantine_totals"}');
INSERT INTO _tablewright.entries VALUES ('local/plan/anon.cases_quarantine_totals', '{"key":"c51da612960e729d8e66baf571974bd0","signature":"9d44cfe637afda2e9192a689ee345b2b","plan":{"columns":{"id":"integer","county":"text","n":"bigint","conditions":"text"},"reads":{"anon.cases":["id","county","n"]},"sql":"with _tw_stage_0 as (select \"id\" as x0, \"county\" as x1, \"n\" as x2 from \"anon\".\"cases\"), _tw_stage_1 as (select x0, x1, x2, cast(nullif(concat_ws(''; '', case when (x2 >= 0) is not true then ''n >= 0'' end), '''') as text) as v from _tw_stage_0 s) select s.x0 as \"id\", s.x1 as \"county\", s.x2 as \"n\", s.v as \"conditions\" from _tw_stage_1 s where s.v is not null","direct":"WITH \"_tw_stage_0\" AS (SELECT \"cases\".\"id\" AS \"x0\", ((\"cases\".\"county\") collate \"C\") AS \"x1\", \"cases\".\"n\" AS \"x2\" FROM \"tw_source_0\" AS \"cases\"(\"id\", \"county\", \"n\")), \"_tw_stage_1\" AS (SELECT \"s\".\"x0\" AS \"x0\", ((\"s\".\"x1\") collate \"C\") AS \"x1\", \"s\".\"x2\" AS \"x2\", ((cast(cast(nullif(cast(concat_ws((cast(''; '' as text) collate \"C\"), (cast((case when (not (((\"s\".\"x2\" >= 0)) is TRUE)) then cast(''n >= 0'' as text) end) as text) collate \"C\")) as text), '''') as text) as text)) collate \"C\") AS \"v\" FROM \"_tw_stage_0\" AS \"s\") SELECT \"s\".\"x0\" AS \"id\", ((\"s\".\"x1\") collate \"C\") AS \"county\", \"s\".\"x2\" AS \"n\", ((\"s\".\"v\") collate \"C\") AS \"conditions\" FROM \"_tw_stage_1\" AS \"s\" WHERE (not (\"s\".\"v\" is NULL))","operators":[{"inputs":[],"columns":{"x1_id":"integer","x1_county":"text","x1_n":"bigint"},"table":"anon.cases","reads":{"x1_id":"id","x1_county":"county","x1_n":"n"},"is":"Scan"},{"inputs":[0],"columns":{"x2_x0":"integer","x2_x1":"text","x2_x2":"bigint"},"values":{"x2_x0":"\"x1_id\"","x2_x1":"\"x1_county\"","x2_x2":"\"x1_n\""},"where":null,"copies":null,"is":"Select"},{"inputs":[1],"columns":{"x3_x0":"integer","x3_x1":"text","x3_x2":"bigint"},"values":{"x3_x0":"\"x2_x0\"","x3_x1":"\"x2_x1\"","x3_x2":"\"x2_x2\""},"where":null,"copies":null,"is":"Select"},{"inputs":[2],"columns":{"x4_x0":"integer","x4_x1":"text","x4_x2":"bigint","x4_v":"text"},"values":{"x4_x0":"\"x3_x0\"","x4_x1":"\"x3_x1\"","x4_x2":"\"x3_x2\"","x4_v":"cast(cast(cast(nullif(cast(concat_ws((cast(''; '' as text) collate \"C\"), (cast((case when (not (((\"x3_x2\" >= 0)) is TRUE)) then cast(''n >= 0'' as text) end) as text) collate \"C\")) as text), '''') as text) as text) as text)"},"where":null,"copies":null,"is":"Select"},{"inputs":[3],"columns":{"x5_x0":"integer","x5_x1":"text","x5_x2":"bigint","x5_v":"text"},"values":{"x5_x0":"\"x4_x0\"","x5_x1":"\"x4_x1\"","x5_x2":"\"x4_x2\"","x5_v":"\"x4_v\""},"where":null,"copies":null,"is":"Select"},{"inputs":[4],"columns":{"x6_id":"integer","x6_county":"text","x6_n":"bigint","x6_conditions":"text"},"values":{"x6_id":"\"x5_x0\"","x6_county":"\"x5_x1\"","x6_n":"\"x5_x2\"","x6_conditions":"\"x5_v\""},"where":"(cast((not (\"x5_v\" is NULL)) as boolean))","copies":null,"is":"Select"}],"reason":null,"clock":null,"repeatable":true}}');
INSERT INTO _tablewright.entries VALUES ('table/anon.totals', '{"id":3,"name":"anon.totals","kind":"derived","hidden":false,"options":{},"states":{"operator_0":{"x1_county":"text","n":"bigint","x3_count":"bigint","x4_total":"hugeint","x7_maximum":"bigint"}},"oldest":0,"kept":[],"epoch":0,"layouts":[{"since":3,"columns":[[1,"county","text"],[2,"n","hugeint"],[3,"reports","bigint"],[4,"most","bigint"]],"key":[]}]}');
INSERT INTO _tablewright.entries VALUES ('local/plan/anon.totals', '{"key":"550d4cd3d754beb8d4e45cce338c9de9","signature":"25a53537fd3d79e6e72955f66d5cc082","plan":{"columns":{"county":"text","n":"hugeint","reports":"bigint","most":"bigint"},"reads":{"anon.cases":["id","county","n"]},"sql":"select county, sum(n) as n, count(*) as reports, max(n) as most from anon.cases group by county","direct":"SELECT ((\"cases\".\"county\") collate \"C\") AS \"county\", sum(\"cases\".\"n\") AS \"n\", count(*) AS \"reports\", cast(max(\"cases\".\"n\") as bigint) AS \"most\" FROM \"tw_source_0\" AS \"cases\"(\"id\", \"county\", \"n\") GROUP BY \"cases\".\"county\"","operators":[{"inputs":[],"columns":{"x1_county":"text","x1_n":"bigint"},"table":"anon.cases","reads":{"x1_county":"county","x1_n":"n"},"is":"Scan"},{"inputs":[0],"columns":{"x1_county":"text","x1_n":"bigint"},"values":{},"where":null,"copies":null,"is":"Select"},{"inputs":[1],"columns":{"x1_county":"text","x5_sum":"hugeint","x6_count":"bigint","x8_max":"bigint"},"keys":{"x1_county":"text"},"slots":[["Count","x3_count","bigint","x1_n"],["Total","x4_total","hugeint","x1_n"],["Maximum","x7_maximum","bigint","x1_n"]],"results":{"x5_sum":"case when x3_count > 0 then x4_total end","x6_count":"n","x8_max":"x7_maximum"},"is":"Aggregate"},{"inputs":[2],"columns":{"x9_county":"text","x9_n":"hugeint","x9_reports":"bigint","x9_most":"bigint"},"values":{"x9_county":"\"x1_county\"","x9_n":"\"x5_sum\"","x9_reports":"\"x6_count\"","x9_most":"\"x8_max\""},"where":null,"copies":null,"is":"Select"}],"reason":null,"clock":null,"repeatable":true}}');
INSERT INTO _tablewright.entries VALUES ('local/indexes/3', '{"built":["t3_759b8dd8e17b","t3_e24f4bf686ce"],"analyzed":0}');
INSERT INTO _tablewright.entries VALUES ('checks/1', '{"epoch":0,"watermarks":{},"version":4,"totals":{}}');
INSERT INTO _tablewright.entries VALUES ('head/1', '[4,3,5,2]');
INSERT INTO _tablewright.entries VALUES ('table/types', '{"id":4,"name":"types","kind":"table","hidden":false,"options":{},"states":{},"oldest":0,"kept":[],"epoch":0,"layouts":[{"since":5,"columns":[[1,"boolean","boolean"],[2,"tinyint","tinyint"],[3,"smallint","smallint"],[4,"integer","integer"],[5,"bigint","bigint"],[6,"hugeint","hugeint"],[7,"real","real"],[8,"double","double"],[9,"decimal(9,2)","decimal(9,2)"],[10,"text","text"],[11,"blob","blob"],[12,"date","date"],[13,"time","time"],[14,"timestamp","timestamp"],[15,"timestamptz","timestamptz"],[16,"text[]","text[]"]],"key":[]}]}');
INSERT INTO _tablewright.entries VALUES ('local/indexes/4', '{"built":["t4_4a8dc17f55e5","t4_5632e4a01d05"],"analyzed":0}');
INSERT INTO _tablewright.entries VALUES ('head/4', '[5,1,1,0]');
INSERT INTO _tablewright.entries VALUES ('table/restricted.patients', '{"id":5,"name":"restricted.patients","kind":"table","hidden":false,"options":{"corrections":true},"states":{},"oldest":0,"kept":[],"epoch":0,"layouts":[{"since":6,"columns":[[1,"id","text"],[2,"age","bigint"]],"key":["id"]}]}');
INSERT INTO _tablewright.entries VALUES ('table/restricted.patients (base)', '{"id":6,"name":"restricted.patients (base)","kind":"base","hidden":true,"options":{"since":6},"states":{},"oldest":0,"kept":[],"epoch":0,"layouts":[{"since":6,"columns":[[1,"id","text"],[2,"age","bigint"]],"key":["id"]}]}');
INSERT INTO _tablewright.entries VALUES ('table/restricted.patients_corrections', '{"id":7,"name":"restricted.patients_corrections","kind":"corrections","hidden":false,"options":{},"states":{},"oldest":0,"kept":[],"epoch":0,"layouts":[{"since":6,"columns":[[1,"correction_id","bigint"],[2,"id","text"],[3,"variable","text"],[4,"prior","text"],[5,"value","text"],[6,"prior_known","boolean"],[7,"evidence_type","text"],[8,"evidence_ref","text"],[9,"proposed_by","text"],[10,"proposed_user","text"],[11,"proposed_at","timestamptz"],[12,"variable_id","integer"],[13,"fingerprint","text"]],"key":["correction_id"]}]}');
INSERT INTO _tablewright.entries VALUES ('table/restricted.patients_correction_decisions', '{"id":8,"name":"restricted.patients_correction_decisions","kind":"corrections","hidden":false,"options":{},"states":{},"oldest":0,"kept":[],"epoch":0,"layouts":[{"since":6,"columns":[[1,"decision_id","bigint"],[2,"correction_id","bigint"],[3,"decision","text"],[4,"reason","text"],[5,"decided_by","text"],[6,"decided_user","text"],[7,"decided_at","timestamptz"]],"key":["decision_id"]}]}');
INSERT INTO _tablewright.entries VALUES ('table/restricted.patients_corrections_stale', '{"id":9,"name":"restricted.patients_corrections_stale","kind":"corrections","hidden":false,"options":{},"states":{},"oldest":0,"kept":[],"epoch":0,"layouts":[{"since":6,"columns":[[1,"correction_id","bigint"],[2,"variable","text"],[3,"reason","text"]],"key":["correction_id"]}]}');
INSERT INTO _tablewright.entries VALUES ('local/indexes/6', '{"built":["t6_6044176f00c9","t6_c5d59ee607b9","t6_cef1190812c5"],"analyzed":0}');
INSERT INTO _tablewright.entries VALUES ('head/6', '[6,2,2,0]');
INSERT INTO _tablewright.entries VALUES ('local/indexes/5', '{"built":["t5_416bc696af4f","t5_8bf3593e4681","t5_be123409429f"],"analyzed":0}');
INSERT INTO _tablewright.entries VALUES ('local/indexes/7', '{"built":["t7_034858b666b7","t7_0de4ab3376e9","t7_173282c9e35e"],"analyzed":0}');
INSERT INTO _tablewright.entries VALUES ('corrections/8', '2');
INSERT INTO _tablewright.entries VALUES ('local/indexes/8', '{"built":["t8_3bbdb7b591b5","t8_44cf052f1e9b","t8_ab3547c7d640"],"analyzed":0}');
INSERT INTO _tablewright.entries VALUES ('head/8', '[8,1,1,0]');
INSERT INTO _tablewright.entries VALUES ('head/5', '[8,2,3,1]');
INSERT INTO _tablewright.entries VALUES ('corrections/7', '3');
INSERT INTO _tablewright.entries VALUES ('head/7', '[9,2,2,0]');
INSERT INTO _tablewright.entries VALUES ('derived/anon.cases_quarantine_totals', '{"definition":{"name":"anon.cases_quarantine_totals","query":"with _tw_stage_0 as (select \"id\" as x0, \"county\" as x1, \"n\" as x2 from \"anon\".\"cases\"), _tw_stage_1 as (select x0, x1, x2, cast(nullif(concat_ws(''; '', case when (x2 >= 0) is not true then ''n >= 0'' end), '''') as text) as v from _tw_stage_0 s) select s.x0 as \"id\", s.x1 as \"county\", s.x2 as \"n\", s.v as \"conditions\" from _tw_stage_1 s where s.v is not null","dialect":"duckdb","inputs":[],"partition_by":[],"columns":null,"contract":null,"code":null},"fingerprint":"c7216c9a982c6ea5853619f43d774053","signature":"9d44cfe637afda2e9192a689ee345b2b","defined_at":3,"sources":{"anon.cases":[1,4,0,5,2,[1,2,3],true]},"lineage":{"1":0},"clock":null,"closed":null,"helper":"anon.totals","by_partition":false,"memory":{}}');
INSERT INTO _tablewright.entries VALUES ('derived/anon.totals', '{"definition":{"name":"anon.totals","query":"select county, sum(n) as n, count(*) as reports, max(n) as most from anon.cases group by county","dialect":"duckdb","inputs":[],"partition_by":[],"columns":null,"contract":{"requires":{"anon.cases":[{"kind":"predicate","sql":"n >= 0"}]},"ensures":[{"kind":"unique","columns":["county"],"keep_last":null}],"on_violation":"quarantine","on_unproved":"check","max_quarantined":null},"code":null},"fingerprint":"2c68a15b988af404bc3967bd2543948d","signature":"25a53537fd3d79e6e72955f66d5cc082","defined_at":3,"sources":{"anon.cases":[1,4,0,5,2,[2,3],true]},"lineage":{"1":0},"clock":null,"closed":null,"helper":null,"by_partition":false,"memory":{"proofs":{"41d098d9f7dfdb16d0bea4d259dd4ea6":false,"df44a363f28e8f8424362e0ced9d89bc":true,"ea0abe6f3e850b147dbbff8190186d69":true},"totals":{},"established":{"requires anon.cases":"63fc522c83f722e44ca6a507eef2d2c2","ensures":"a374e7534249bd1adafc98d0bac07b15"},"discharged":{"requires":[["anon.cases","n >= 0","data"]],"ensures":[["anon.totals","unique(county)","proof"]]}}}');
INSERT INTO _tablewright.entries VALUES ('table/ages', '{"id":10,"name":"ages","kind":"derived","hidden":false,"options":{},"states":{"operator_0":{"n":"bigint","x2_count":"bigint","x3_total":"hugeint"}},"oldest":0,"kept":[],"epoch":0,"layouts":[{"since":10,"columns":[[1,"age","double"]],"key":[]}]}');
INSERT INTO _tablewright.entries VALUES ('local/plan/ages', '{"key":"aa76d6a9b99f3849a8fd8a59bec49d72","signature":"92b07ce5afbe1f3dcef3048208a2aa02","plan":{"columns":{"age":"double"},"reads":{"restricted.patients":["id","age"]},"sql":"select avg(age) as age from restricted.patients","direct":"SELECT (cast(sum(\"patients\".\"age\") as double precision) / (cast(nullif(count(\"patients\".\"age\"), 0) as double precision) * 1)) AS \"age\" FROM \"tw_source_0\" AS \"patients\"(\"id\", \"age\")","operators":[{"inputs":[],"columns":{"x1_age":"bigint"},"table":"restricted.patients","reads":{"x1_age":"age"},"is":"Scan"},{"inputs":[0],"columns":{"x4_avg":"double"},"keys":{},"slots":[["Count","x2_count","bigint","x1_age"],["Total","x3_total","hugeint","x1_age"]],"results":{"x4_avg":"(cast(x3_total as double precision) / (cast(nullif(x2_count, 0) as double precision) * 1))"},"is":"Aggregate"},{"inputs":[1],"columns":{"x5_age":"double"},"values":{"x5_age":"\"x4_avg\""},"where":null,"copies":null,"is":"Select"}],"reason":null,"clock":null,"repeatable":true}}');
INSERT INTO _tablewright.entries VALUES ('derived/ages', '{"definition":{"name":"ages","query":"select avg(age) as age from restricted.patients","dialect":"duckdb","inputs":[],"partition_by":[],"columns":null,"contract":null,"code":null},"fingerprint":"891e97e0a3c21af06fdb5ee44a764129","signature":"92b07ce5afbe1f3dcef3048208a2aa02","defined_at":10,"sources":{"restricted.patients":[5,8,0,3,1,[2],true]},"lineage":{"5":0},"clock":null,"closed":null,"helper":null,"by_partition":false,"memory":{}}');
INSERT INTO _tablewright.entries VALUES ('local/indexes/2', '{"built":["t2_d6272ed0953f","t2_eabfa99f44e1"],"analyzed":0}');
INSERT INTO _tablewright.entries VALUES ('head/2', '[10,1,1,0]');
INSERT INTO _tablewright.entries VALUES ('head/3', '[10,1,3,2]');
INSERT INTO _tablewright.entries VALUES ('local/indexes/10', '{"built":["t10_6bce3365df21","t10_9ee40e79d74a"],"analyzed":0}');
INSERT INTO _tablewright.entries VALUES ('head/10', '[10,1,1,0]');
INSERT INTO _tablewright.entries VALUES ('table/arrivals', '{"id":11,"name":"arrivals","kind":"table","hidden":false,"options":{},"states":{},"oldest":0,"kept":[],"epoch":0,"layouts":[{"since":11,"columns":[[1,"day","date"],[2,"site","text"]],"key":[]}]}');
INSERT INTO _tablewright.entries VALUES ('local/indexes/11', '{"built":["t11_604cdd6f985c","t11_c4ec87358b94"],"analyzed":0}');
INSERT INTO _tablewright.entries VALUES ('head/11', '[12,4,4,0]');
INSERT INTO _tablewright.entries VALUES ('store', '{"format":1,"version":12,"time":"2027-01-02T16:08:26.583144+00:00","next_table":12,"stamp":"e668ab47db174b66"}');
INSERT INTO _tablewright.ledger_details VALUES (1, '{"logs": [[1798906106.553033, "load", "INFO", "log", "Loading a"], [1798906106.5538442, "load", "INFO", "log", "Loading b"]], "errors": [], "metrics": [], "events": [[0, "site=a", "arrivals", "write", 1], [1, "site=b", "arrivals", "write", 1], [1, "site=b", "arrivals", "swap", 2]]}');
INSERT INTO _tablewright.ledger_details VALUES (3, '{"logs": [[1798906106.5795977, "load", "INFO", "log", "Loading a"], [1798906106.5802205, "load", "INFO", "log", "Loading b"]], "errors": [], "metrics": [], "events": [[0, "site=a", "arrivals", "write", 1], [1, "site=b", "arrivals", "write", 1], [1, "site=b", "arrivals", "swap", 2]]}');
INSERT INTO _tablewright.ledger_marks VALUES ('format', '1');
INSERT INTO _tablewright.ledger_marks VALUES ('loaded arrivals', '[1772517900.0, 12]');
INSERT INTO _tablewright.ledger_marks VALUES ('last tick', '1772517900.0');
INSERT INTO _tablewright.ledger_pipelines VALUES ('load', '{"cursor": [1772517600, "UTC None (''2024-01-01T06:00:00'', 86400, 0, (), (), (), ())", 86400, 1772517600], "crashes": 0, "signal": [3, "succeeded", 1772517600, 2], "seen": {}, "last_run": 3, "last_success": 1772517900.0122254}');
INSERT INTO _tablewright.ledger_pipelines VALUES ('count', '{"crashes": 0, "signal": [4, "succeeded", 1772517900, 2], "seen": {}, "versions": {"arrivals": 12}, "last_run": 4, "last_success": 1772517900.0149891}');
INSERT INTO _tablewright.ledger_runs VALUES (1, 1, 'load', 1772431200, 'schedule', 'load@2026-03-02T06:00:00Z', 'succeeded', '', 1772431500.0018532, 1772431500.0151212, 0, 0, 2, NULL, NULL, NULL);
INSERT INTO _tablewright.ledger_runs VALUES (2, 1, 'count', 1772431500, 'tables', 'count@2026-03-02T06:05:00Z#tables-083f9598a3bf', 'succeeded', '', 1772431500.0166838, 1772431500.0187178, 0, 0, 0, '{"arrivals": 11}', NULL, NULL);
INSERT INTO _tablewright.ledger_runs VALUES (3, 2, 'load', 1772517600, 'schedule', 'load@2026-03-03T06:00:00Z', 'succeeded', '', 1772517900.0049534, 1772517900.0118144, 0, 0, 2, NULL, NULL, NULL);
INSERT INTO _tablewright.ledger_runs VALUES (4, 2, 'count', 1772517900, 'tables', 'count@2026-03-03T06:05:00Z#tables-02e625c1d634', 'succeeded', '', 1772517900.0130775, 1772517900.0148377, 0, 0, 0, '{"arrivals": 12}', NULL, NULL);
INSERT INTO _tablewright.ledger_ticks VALUES (1, 'run', 'ended', 'host', 14041, 1772431500.0013769, 1772431500.0211196);
INSERT INTO _tablewright.ledger_ticks VALUES (2, 'run', 'ended', 'host', 14041, 1772517900.0045433, 1772517900.0173736);
INSERT INTO _tw_anon.t1 VALUES (2, 'Oslo', 6, 1);
INSERT INTO _tw_anon.t1 VALUES (1, 'Oslo', 7, 4);
INSERT INTO _tw_anon.t1 VALUES (4, 'Molde', -1, 4);
INSERT INTO _tw_anon.t1_past VALUES (1, 'Oslo', 5, 1, 4);
INSERT INTO _tw_anon.t1_past VALUES (3, 'Bodø', 2, 1, 4);
INSERT INTO _tw_anon.t2 VALUES (4, 'Molde', -1, 'n >= 0', 10);
INSERT INTO _tw_anon.t3 VALUES ('Oslo', 13, 2, 7, 10);
INSERT INTO _tw_anon.t3_past VALUES ('Bodø', 2, 1, 2, 3, 10);
INSERT INTO _tw_anon.t3_past VALUES ('Oslo', 11, 2, 6, 3, 10);
INSERT INTO _tw_anon.t3_state_operator_0 VALUES ('Oslo', 2, 2, 13, 7);
INSERT INTO _tw_main.t10 VALUES (61, 10);
INSERT INTO _tw_main.t10_state_operator_0 VALUES (2, 2, 122);
INSERT INTO _tw_main.t11 VALUES ('2026-03-02', 'a', 11);
INSERT INTO _tw_main.t11 VALUES ('2026-03-02', 'b', 11);
INSERT INTO _tw_main.t11 VALUES ('2026-03-03', 'a', 12);
INSERT INTO _tw_main.t11 VALUES ('2026-03-03', 'b', 12);
INSERT INTO _tw_main.t4 VALUES (true, -8, 16, 32, 9007199254740993, 1000000000000000000000000000000, 0.5, 0.1, 1.10, 'Tromsø
''"', '\x00ff', '2026-03-01', '06:30:00', '2026-03-01 06:30:00.000001', '2026-03-01 06:30:00+00', '{a,NULL}', 5);
INSERT INTO _tw_restricted.t5 VALUES ('K2', 50, 6);
INSERT INTO _tw_restricted.t5 VALUES ('K1', 72, 8);
INSERT INTO _tw_restricted.t5_past VALUES ('K1', 70, 6, 8);
INSERT INTO _tw_restricted.t6 VALUES ('K1', 70, 6);
INSERT INTO _tw_restricted.t6 VALUES ('K2', 50, 6);
INSERT INTO _tw_restricted.t7 VALUES (1, 'K1', 'age', '70', '72', true, 'chart_review', 'chart 7', 'postgres', 'postgres', '2027-01-02 16:08:26.481421+00', 2, NULL, 7);
INSERT INTO _tw_restricted.t7 VALUES (2, 'K2', 'age', '50', '52', true, 'chart_review', 'chart 7', 'postgres', 'postgres', '2027-01-02 16:08:26.500542+00', 2, NULL, 9);
INSERT INTO _tw_restricted.t8 VALUES (1, 1, 'accept', 'The chart says so', 'postgres', 'postgres', '2027-01-02 16:08:26.49045+00', 8);
ALTER TABLE ONLY _tablewright.commits
    ADD CONSTRAINT commits_pkey PRIMARY KEY (version);
ALTER TABLE ONLY _tablewright.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (key);
ALTER TABLE ONLY _tablewright.ledger_details
    ADD CONSTRAINT ledger_details_pkey PRIMARY KEY (run);
ALTER TABLE ONLY _tablewright.ledger_marks
    ADD CONSTRAINT ledger_marks_pkey PRIMARY KEY (key);
ALTER TABLE ONLY _tablewright.ledger_pipelines
    ADD CONSTRAINT ledger_pipelines_pkey PRIMARY KEY (name);
ALTER TABLE ONLY _tablewright.ledger_runs
    ADD CONSTRAINT ledger_runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY _tablewright.ledger_ticks
    ADD CONSTRAINT ledger_ticks_pkey PRIMARY KEY (id);
CREATE INDEX commits_time_idx ON _tablewright.commits USING btree ("time");
CREATE UNIQUE INDEX commits_token_idx ON _tablewright.commits USING btree (token);
CREATE INDEX ledger_runs_pipeline ON _tablewright.ledger_runs USING btree (pipeline, id);
CREATE INDEX ledger_runs_running ON _tablewright.ledger_runs USING btree (tick) WHERE (state = 'running'::text);
CREATE INDEX ledger_runs_slot ON _tablewright.ledger_runs USING btree (pipeline, slot);
CREATE INDEX ledger_runs_unwell ON _tablewright.ledger_runs USING btree (pipeline, id) WHERE (state = ANY (ARRAY['failed'::text, 'crashed'::text, 'blocked'::text]));
CREATE INDEX ledger_ticks_running ON _tablewright.ledger_ticks USING btree (id) WHERE (state = 'running'::text);
CREATE INDEX notes_space_idx ON _tablewright.notes USING btree (space);
CREATE INDEX t1_6ebcf86cc04a ON _tw_anon.t1 USING btree (c1);
CREATE INDEX t1_c81325ad0540 ON _tw_anon.t1 USING btree (valid_from);
CREATE INDEX t1_dc58ef95e9b0 ON _tw_anon.t1_past USING btree (valid_to);
CREATE INDEX t2_d6272ed0953f ON _tw_anon.t2_past USING btree (valid_to);
CREATE INDEX t2_eabfa99f44e1 ON _tw_anon.t2 USING btree (valid_from);
CREATE INDEX t3_759b8dd8e17b ON _tw_anon.t3 USING btree (valid_from);
CREATE INDEX t3_e24f4bf686ce ON _tw_anon.t3_past USING btree (valid_to);
CREATE INDEX t10_6bce3365df21 ON _tw_main.t10 USING btree (valid_from);
CREATE INDEX t10_9ee40e79d74a ON _tw_main.t10_past USING btree (valid_to);
CREATE INDEX t11_604cdd6f985c ON _tw_main.t11 USING btree (valid_from);
CREATE INDEX t11_c4ec87358b94 ON _tw_main.t11_past USING btree (valid_to);
CREATE INDEX t4_4a8dc17f55e5 ON _tw_main.t4 USING btree (valid_from);
CREATE INDEX t4_5632e4a01d05 ON _tw_main.t4_past USING btree (valid_to);
CREATE INDEX t5_416bc696af4f ON _tw_restricted.t5 USING btree (valid_from);
CREATE INDEX t5_8bf3593e4681 ON _tw_restricted.t5 USING btree (c1);
CREATE INDEX t5_be123409429f ON _tw_restricted.t5_past USING btree (valid_to);
CREATE INDEX t6_6044176f00c9 ON _tw_restricted.t6_past USING btree (valid_to);
CREATE INDEX t6_c5d59ee607b9 ON _tw_restricted.t6 USING btree (valid_from);
CREATE INDEX t6_cef1190812c5 ON _tw_restricted.t6 USING btree (c1);
CREATE INDEX t7_034858b666b7 ON _tw_restricted.t7 USING btree (c1);
CREATE INDEX t7_0de4ab3376e9 ON _tw_restricted.t7 USING btree (valid_from);
CREATE INDEX t7_173282c9e35e ON _tw_restricted.t7_past USING btree (valid_to);
CREATE INDEX t8_3bbdb7b591b5 ON _tw_restricted.t8_past USING btree (valid_to);
CREATE INDEX t8_44cf052f1e9b ON _tw_restricted.t8 USING btree (valid_from);
CREATE INDEX t8_ab3547c7d640 ON _tw_restricted.t8 USING btree (c1);
