"""The public ``detect``, which searches images, videos and streams, and saves what it finds."""
