"""What users declare, as plain data: tables, pipelines, derived tables and conditions."""
