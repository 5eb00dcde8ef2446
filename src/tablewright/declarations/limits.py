"""Limits of size and nesting. Input past one is refused with a `LimitError` before any work."""

MAX_COLUMNS = 1_500
MAX_CELL_BYTES = 16 * 2**20
MAX_NAME_LENGTH = 1_000
MAX_SQL_LENGTH = 1_000_000
MAX_SQL_DEPTH = 100
MAX_PLANS = 1_000_000

SQL_TOO_DEEP = "The SQL is nested too deeply. Split it into CTEs, or into several tables."
