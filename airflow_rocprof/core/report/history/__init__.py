"""A benchmark's history for people: as rows, as an SQLite file and as a page."""
