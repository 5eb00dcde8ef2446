"""Reads frames and files into exactly converted Arrow, and exports rows to files.

To add a file format, list its suffixes in `declarations.files`. Then add its reader to
`read.file_source`, or its writer to `export.export_rows`.
"""
