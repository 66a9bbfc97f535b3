"""``serve``: a detector behind DeepStack's HTTP protocol."""
