"""Images and labels: reading, resizing, augmenting and loading."""
