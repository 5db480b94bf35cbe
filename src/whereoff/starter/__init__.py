"""First drafts of a model file or a chain file, from the columns of a table."""
