"""Formatted numbers such as 1,5, 1.234,5, (2.5), $3 and 4 kg."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

_CURRENCY_PATTERN = (
    r"[A-Z]{0,2}[$€£¥₹₩₽₺]|(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|Rs\.?)\s"
)
_NUMBER_PATTERN = re.compile(
    rf"""(?:'|=")? (?P<bracket>\()? (?P<sign>[-+])?
        (?P<currency>{_CURRENCY_PATTERN})? \s? (?P<inner_sign>-)?
        (?P<digits>[.,]?\d(?:[\d.,'\ ]{{0,40}}\d)?) (?P<exponent>[eE][-+]?\d+)?
        (?P<trailing_sign>-(?!\w))?
        (?P<unit>\s?[^\d\s.,:()"+-][^\d\s()"]{{0,9}}(?:(?<=[a-z])[23])?)? (?(bracket)\)) "?""",
    re.VERBOSE,
)
# The valid digit groupings by decimal separator. Indian numbers have groups of two.
_GROUPING_PATTERNS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([,' ])(\d{2,3}\2)*\d{3})(\.\d+)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.' ])(\d{3}\2)*\d{3})(,\d+)?"),
}
_FLOAT_TRANSLATIONS = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}
_DIGITS_TO_ONES = str.maketrans("23456789", "11111111")
_PUNCTUATION_TO_ASCII = str.maketrans("\u2212\u2013\u2019", "--'")
_IP_ADDRESS_PATTERN = re.compile(r"\d{1,3}(\.\d{1,3}){3}")
_DIGIT_PATTERN = re.compile(r"\d")
_SAMPLE_SIZE = 10


class FormattedNumber(NamedTuple):
    """The value for each decimal separator that is valid, and the currency or unit."""

    values_by_separator: dict[str, float]
    unit: str


def parse_formatted_number(text: str) -> FormattedNumber | None:
    """Parse a number with separators, a currency or a unit. Return None for other text."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_PUNCTUATION_TO_ASCII)
    match = _NUMBER_PATTERN.fullmatch(text.strip())
    if not match or _IP_ADDRESS_PATTERN.fullmatch(match["digits"]):
        return None
    bracket, sign, currency, inner_sign, digits, exponent, trailing_sign, unit = match.groups("")
    sign = "-" if bracket or "-" in (sign, inner_sign, trailing_sign) else ""
    values = {
        separator: float(sign + digits.translate(_FLOAT_TRANSLATIONS[separator]) + exponent)
        for separator, pattern in _GROUPING_PATTERNS.items()
        if pattern.fullmatch(digits)
    }
    if currency.startswith(("$", "£")) and "," in digits and "." in values:
        values.pop(",", None)  # $1,234 is not a price with three decimals.
    return FormattedNumber(values, (currency + unit).strip()) if values else None


def strip_number_formatting(cells: Sequence[str], separator: str, unit: str) -> list[str] | None:
    """Convert `cells` to float literals, or return None if deleting characters is not enough.

    For speed, only the distinct digit patterns, such as $1,101.10, are validated.
    """

    def strip_text(text: str) -> str:
        return text.replace(unit, "").translate(_FLOAT_TRANSLATIONS[separator])

    text = "\n".join(cells)
    if unit or separator == "." or "." in text:
        for pattern in set(text.translate(_DIGITS_TO_ONES).split("\n")) - {""}:
            number, literal = parse_formatted_number(pattern), strip_text(pattern)
            if not (number and number.unit == unit and is_float_literal(literal)):
                return None
            if number.values_by_separator.get(separator) != float(literal):
                return None
        text = strip_text(text)
    else:
        text = text.replace(",", ".")
    return text.split("\n") if text.count("\n") + 1 == len(cells) else None


def is_float_literal(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def is_number(cell: Any) -> bool:
    """Return whether `cell` is a number with either decimal separator and no text unit."""
    if not isinstance(cell, str):
        return isinstance(cell, int | float)
    if cell.replace(".", "", 1).isdecimal():
        return True
    number = parse_formatted_number(cell)
    return number is not None and not is_text_unit(number.unit)


def is_text_unit(unit: str) -> bool:
    """Return whether `unit` is neither a currency nor "%", and so may be part of a name."""
    return unit not in ("", "%") and not re.fullmatch(rf"(?:{_CURRENCY_PATTERN}) ?", f"{unit} ")


def detect_decimal_separator(texts: Sequence[str]) -> str | None:
    """Return the decimal separator of the first unambiguous cell, if the column is numeric."""
    joined = "".join(texts)
    if "." not in joined and "," not in joined:
        return None
    sample = list(itertools.islice(filter(_DIGIT_PATTERN.search, texts), _SAMPLE_SIZE))
    if 2 * sum(map(bool, map(parse_formatted_number, sample))) <= len(sample):
        return None
    return _find_unambiguous_separator(sample) or _find_unambiguous_separator(dict.fromkeys(texts))


def _find_unambiguous_separator(texts: Iterable[str]) -> str | None:
    for number in (parse_formatted_number(text) for text in texts if "." in text or "," in text):
        if number and len(number.values_by_separator) == 1:
            return next(iter(number.values_by_separator))
    return None
