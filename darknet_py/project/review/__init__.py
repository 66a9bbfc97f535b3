"""``review``: the labels that are probably wrong, and a page that shows them."""
