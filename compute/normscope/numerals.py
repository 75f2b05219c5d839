"""Numbers as messages and labels spell them."""


def number(value: float, digits: int = 4) -> str:
    """A few digits, with NaN and Inf spelt as on the colour bars."""
    text = f"{value + 0.0:.{digits}g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")
    return text.replace("nan", "NaN").replace("inf", "Inf")
