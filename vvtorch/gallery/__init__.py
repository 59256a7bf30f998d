"""People enrolled in one SQLite file, and the search for a face among them."""
