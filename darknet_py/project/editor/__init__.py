"""``label``: a page in the browser on which boxes are drawn and mended, and the server behind it."""
