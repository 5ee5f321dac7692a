"""A reader for GRIB editions 1 and 2, built on ecCodes.

`scanning` reads the message headers once and groups the fields into file segments, and `arrays` decodes
values on demand. No index file is written to the input directory.
"""
