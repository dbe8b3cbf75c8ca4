"""Keeping users' text as text, wherever it is written."""

FORMULA_STARTS = ("=", "+", "-", "@")


def printable(text: object) -> str:
    """Control characters, which a terminal would obey, as escapes."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def csv_cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text


def plot_label(text: object) -> str:
    """Dollar signs escaped, since Matplotlib reads what is between them as mathematics."""
    return printable(text).replace("$", r"\$")
