"""The apostrophe that keeps text from being read as a formula, or as an empty cell."""

import re
import unicodedata

_NUMBER = r"[-+]?([$£€¥]?[\d.,' \u00a0\u202f]*\d[.,]?([eE][-+]?\d+)?\s?[%€]?|inf)"
# Numbers and bare signs, which are common labels, are no formulas.
_FORMULA = rf"(?!({_NUMBER}|[-+]+)\s*\Z)\s*[-+=@]|[\t\r]"
_RISKY = rf"'*({_FORMULA}|(\?|NA)\Z)"

is_formula = re.compile(_FORMULA).match
_is_risky = re.compile(_RISKY).match


def escaped(text: str) -> str:
    """Text that a spreadsheet shows as text, and that `unescaped` restores.

    Examples:
        >>> [escaped(text) for text in ("=1+1", "-2.5", "-", "NA")]
        ["'=1+1", '-2.5', '-', "'NA"]
    """
    return f"'{text}" if _is_risky(text) else text


def unescaped(text: str) -> str:
    text = text[1:] if text.startswith("'") and _is_risky(text) else text
    return unicodedata.normalize("NFC", text)
