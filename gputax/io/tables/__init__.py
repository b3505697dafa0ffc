"""Tables as people save them. A file becomes a grid of cells, in which the table is then found."""

from gputax.io.tables.reading import DataTable, read_table

__all__ = ["DataTable", "read_table"]
