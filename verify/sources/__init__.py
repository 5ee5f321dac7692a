"""Reading of input files and datasets as lazy `Field` objects. No later layer depends on a file format."""
