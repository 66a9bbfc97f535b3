"""One list of awkward op cases (``cases.CASES``), and ``runner.check_case`` to try a back end on them."""
