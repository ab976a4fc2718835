"""Starting values, from what the model and the data show."""
