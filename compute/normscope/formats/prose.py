"""Small helps for writing English."""


def sentence(text: str) -> str:
    """Return a clause with a capital and a full stop."""
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."


def listed(words: list[str]) -> str:
    """Return words as a list in prose, such as "a, b and c"."""
    return " and ".join(part for part in (", ".join(words[:-1]), words[-1]) if part)


def spoken(text: str) -> str:
    """Return a format's name, or a text with such names, with spaces for its underscores."""
    return text.replace("_", " ")
