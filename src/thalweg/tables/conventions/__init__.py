"""Which lines of a text file or a sheet are its names, its rows, and neither."""
