"""Text for a terminal or a file that cannot hold every mathematical symbol."""

import sys
import unicodedata

# Symbols whose Unicode name would not read well. Greek letters are spelled by their names.
SPELLINGS = {
    **dict.fromkeys("−–—─", "-"),
    **dict.fromkeys("·×⊙", "*"),
    **dict.fromkeys("│∣", "|"),
    "←": "<-",
    "→": "->",
    "↔": "<->",
    "≤": "<=",
    "≥": ">=",
    "≠": "!=",
    "≈": "~",
    "±": "+-",
    "½": "1/2",
    "²": "^2",
    "³": "^3",
    "ᵀ": "^T",
    "′": "'",
    "‖": "||",
    "√": "sqrt",
    "∞": "inf",
    "∂": "d",
    "Σ": "sum",
    "λ": "lambda",
}


def printable(text: str) -> str:
    """`text`, with plain letters for each symbol that `print` could not write.

    Redirected output on Windows is the usual case: its encoding has no Greek letters.
    """
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    missing = [symbol for symbol in set(text) if not symbol.encode(encoding, "ignore")]
    return text.translate({ord(symbol): spelled(symbol) for symbol in missing})


def spelled(symbol: str) -> str:
    """One symbol in ASCII: "alpha" for α, "1" for ₁, and "?" where there is no spelling."""
    if symbol in SPELLINGS:
        return SPELLINGS[symbol]
    name = unicodedata.name(symbol, "")
    if name.startswith("GREEK"):
        letter = name.split()[-1]
        return letter.title() if symbol.isupper() else letter.lower()
    return unicodedata.normalize("NFKD", symbol).encode("ascii", "ignore").decode() or "?"
