"""The run ledger: a record of every tick and run, in SQLite or PostgreSQL."""
