"""What people read: the report of a package, the history, Markdown, JUnit and ``repro.sh``."""
