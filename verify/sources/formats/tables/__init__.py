"""A reader for station tables in CSV, Parquet and BUFR.

`table_files` finds the header, `columns` assigns roles to columns, `records` accumulates the rows, `labels`
and `stations` decode their times and locations, and `scanning` builds the file segments.
"""
