"""A small corrected table, with shorthands for what every test does to it."""

import datetime as dt

EVIDENCE = {"evidence_type": "chart_review", "evidence_ref": "chart 7", "by": "ana"}
COLUMNS = {"ccfid": "text", "emrn": "text", "age": "integer", "weight": "double", "died": "date"}
ROWS = [
    {"ccfid": "K1", "emrn": "E1", "age": 60, "weight": 80.5, "died": None},
    {"ccfid": "K2", "emrn": "E2", "age": 65, "weight": None, "died": dt.date(2020, 2, 3)},
    {"ccfid": "K3", "emrn": "E3", "age": 70, "weight": 70.0, "died": None},
]


class Cardiac:
    def __init__(self, store, **options):
        self.store = store
        declared = {"columns": COLUMNS, "key": "ccfid", "alt_keys": {"epic": "emrn"}} | options
        self.table = store.table("cardiac", corrections=True, **declared)
        self.table.replace(ROWS)
        self.corrections = store.corrections("cardiac")

    def reload(self, **changes):
        """Load the rows again: `K1={"age": 1}` changes one, and `K1=None` leaves it out."""
        kept = [row for row in ROWS if changes.get(row["ccfid"], {}) is not None]
        return self.table.replace([row | changes.get(row["ccfid"], {}) for row in kept])

    def propose(self, key, variable, prior, value, **options):
        options = EVIDENCE | options
        return self.corrections.propose(key, variable, prior=prior, value=value, **options).id

    def correct(self, *proposal):
        return self.accept(self.propose(*proposal))

    def propose_key(self, key, new_key):
        return self.corrections.propose_key(key, new_key, **EVIDENCE).id

    def accept(self, ids):
        return self.decide(ids, "accept")

    def decide(self, ids, decision):
        self.corrections.decide(ids, decision, by="ben", reason="seen")
        return ids

    def shown(self, variable="age", **when):
        return {row["ccfid"]: row[variable] for row in self.table.read(**when).to_pylist()}

    def stale(self):
        return {row["correction_id"]: row["reason"] for row in self.corrections.stale().to_pylist()}
