"""PostgreSQL: a server that many hosts share."""
