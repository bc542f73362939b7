"""The one pipeline that every method runs, and the table of named recipes."""
