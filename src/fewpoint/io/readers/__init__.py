"""One reader for each format. Each takes the open file and the options, and gives `Contents`."""
