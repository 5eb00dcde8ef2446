"""Alerts and the heartbeat, against a server on loopback."""

import tablewright as tw

FLAKY = "@tw.pipeline\ndef job():\n    if switch('fail'): raise ValueError('patient 17')"


def test_told_once_of_a_failure_and_once_of_the_recovery(anywhere, receiver):
    anywhere.configure(alerts=["${ALERT_URL}"])
    anywhere.write(FLAKY).tick("2026-05-01")
    anywhere.on("fail")
    for now in ("2026-05-02", "2026-05-02T00:15", "2026-05-03"):
        anywhere.tick(now)
    assert receiver.take() == [
        "The pipeline job is failing: ValueError in run 2, at pipelines/main.py:4."
    ]
    anywhere.off("fail")
    for now in ("2026-05-04", "2026-05-05"):
        anywhere.tick(now)
    assert receiver.take() == ["The pipeline job has recovered."]


def test_an_alert_that_was_refused_is_sent_again_to_that_address_alone(folder, receiver, capfd):
    folder.configure(alerts=["${ALERT_URL}", "nonsense://ana:hunter2@x"])
    folder.write(FLAKY).on("fail")
    receiver.status = 403
    trouble = folder.tick("2026-05-01").trouble()
    assert "address 1 was not reached" in trouble
    assert "hunter2" not in trouble + "".join(capfd.readouterr())
    receiver.status = 200
    for minute in (15, 30):
        assert "address 2" in folder.tick(f"2026-05-01T00:{minute}").trouble()
    assert len(receiver.take()) == 1


def test_tables_and_files(folder, receiver):
    folder.configure(alerts="${ALERT_URL}")
    folder.write("""
        t = tw.Table("t", stale_after="2 days")
        for name in ("hold", "quarantine"):
            tw.derived(name, "select * from t", requires={"t": ["n > 0"]}, on_violation=name)
        @tw.pipeline(writes=tw.replace(t), run_if=lambda n: n is not None)
        def load(n): return [{"n": n}]
    """)

    def told(day, n):
        folder.tick(f"2026-05-{day:02}", resources={"n": n})
        lines = [line for message in receiver.take() for line in message.splitlines()]
        return [line.partition(":")[0] for line in lines]

    assert told(1, 1) == []
    assert told(2, -77) == ["The table hold is held", "The table quarantine is quarantined"]
    assert told(3, 1) == ["The table hold has recovered.", "The table quarantine has recovered."]
    assert told(6, 1) == told(8, None) == []  # a load that changes nothing is still a load
    assert told(9, None) == ["The table t is stale"]
    with tw.open(folder.url) as store:
        store.table("t").insert([{"n": 5}])
    folder.write("1 / 0", "new.py")
    assert told(10, None) == [
        "The file pipelines/new.py is not building",
        "The table t has recovered.",
    ]


def test_the_heartbeat_follows_every_tick_but_a_dry_one(folder, receiver):
    folder.configure(heartbeat=f"http://{receiver.address}/secret-key")
    folder.write(FLAKY).on("fail")
    folder.tick("2026-05-01")
    folder.tick("2026-05-01")
    folder.tick("2026-05-01", dry_run=True)
    assert receiver.take() == ["/secret-key"] * 2
    receiver.status = 404
    assert folder.tick("2026-05-01").trouble() == "The heartbeat could not be called: 404."


def test_an_edit_of_labels_is_no_load(folder):
    declared = 'tw.Table("t", stale_after="2 days", comments={"n": "%s"})'
    folder.write(declared % "Cases")

    def load(n):
        with tw.load(folder.root).open_store() as store:
            store.table("t").replace({"n": [n]})

    load(1)
    folder.tick("2026-05-01")
    folder.write(declared % "New cases")
    assert not folder.tick("2026-05-02").notices
    assert "is stale" in folder.tick("2026-05-03T12:00").notices[0]
    load(2)
    folder.write(declared % "Confirmed cases")
    assert not folder.tick("2026-05-04").notices
