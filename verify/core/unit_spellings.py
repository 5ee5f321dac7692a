"""Rewrite unit strings, as data centres spell them, in the syntax of UDUNITS."""

import re
import unicodedata

# Whole strings, in lower case.
SPELLINGS = {
    **dict.fromkeys(("(0 - 1)", "(0-1)", "0-1", "0 - 1", "0..1", "-", "~"), "1"),
    **dict.fromkeys(("fraction", "proportion", "unitless", "dimensionless"), "1"),
    **dict.fromkeys(("deg", "°", "degree true", "degrees true"), "degree"),
    **dict.fromkeys(("okta", "oktas", "octa", "octas", "eighths"), "0.125"),
    **dict.fromkeys(("pct", "per cent"), "%"),
    **dict.fromkeys(("w/m2 s", "w/m^2 s"), "J m-2"),
    "tenths": "0.1",
}
# Symbols, in lower case, that UDUNITS lacks or reads differently (C is a coulomb, mb a millibarn).
SYMBOLS = {
    **{symbol.lower(): symbol for symbol in ("m", "mm", "cm", "km", "kg", "s", "h", "K", "W", "J")},
    **{symbol.lower(): symbol for symbol in ("Pa", "hPa", "kPa", "degC", "degF", "inHg", "mmHg")},
    **dict.fromkeys(("c", "celsius", "centigrade"), "degC"),
    **dict.fromkeys(("mb", "mbar", "mbars", "millibars"), "hPa"),
    **dict.fromkeys(("kt", "kts", "kn"), "knot"),
    **dict.fromkeys(("hr", "hrs"), "h"),
    **dict.fromkeys(("min", "mins"), "min"),
    **dict.fromkeys(("sec", "secs"), "s"),
    **dict.fromkeys(("kph", "kmh", "kmph"), "(km h-1)"),
    **dict.fromkeys(("cumec", "cumecs"), "(m3 s-1)"),
    "f": "degF",
    "gpm": "m",
    "gpdam": "dam",
    "mps": "(m s-1)",
    "mph": "(mile h-1)",
    "wh": "(W h)",
    "kwh": "(kW h)",
}
TEMPERATURE_SCALE = re.compile(
    r"(?:°|(?<![a-z])deg(?:rees?)?\.?)[ _]?(?:(c)(?:elsius|entigrade)?|(f)(?:ahrenheit)?|(k)(?:elvin)?)\b",
    re.IGNORECASE,
)
# Two symbols with no separator, as in ms-1, which UDUNITS reads as an inverse millisecond.
JOINED_SYMBOLS = re.compile(
    r"\b(?!mm-)([kmu]?g|[mck]?m|[kM]?J|W|N|h?Pa|K)(kg|m|s|hr?|d|day)(?=-\d)", re.IGNORECASE
)
TIME_UNIT = r"(?:s|secs?|seconds?|mins?|minutes?|h|hrs?|hours?|d|days?)"
DURATION = re.compile(rf"(?:(?<=/)|(?<=[a-z\d] ))(\d+(?:\.\d+)?)[ _-]?({TIME_UNIT})(?![a-z])", re.IGNORECASE)
NUMBER = r"[-+]?(?:10(?:\^|\*\*)[-+]?\d+|1/\d+|\d*\.?\d+(?:e[-+]?\d+)?)"
FRACTION_WORDS = {"tenth": "0.1", "hundredth": "0.01", "thousandth": "0.001"}


def normalize_spelling(text: str) -> str:
    """Return `text` in the syntax of UDUNITS."""
    text = unicodedata.normalize("NFKC", text.replace("º", "°").replace("˚", "°"))
    text = " ".join(text.translate(str.maketrans("−μ·×", "-u *", "{}[]$")).split())
    if text.lower() in SPELLINGS:
        return SPELLINGS[text.lower()]
    text = re.sub(
        r"(?i)^(tenth|hundredth|thousandth)s?(?: of)?(?: an?)? ",
        lambda match: f"{FRACTION_WORDS[match[1].lower()]} ",
        text,
    )
    text = re.sub(r"(?i) (?:of )?(?:liquid )?water equivalent| w\.e\.?|delta_", "", text)
    text = TEMPERATURE_SCALE.sub(lambda match: f"deg{match[match.lastindex or 0].upper()}", text)
    text = re.sub(r"(?i) per | ?/ ?", "/", text)
    text = re.sub(r"(?<=[A-Za-z)])(?:\^|\*\*)(?:\((-?\d+)\)|(?=-?\d))", r"\1", text)
    text = re.sub(r"(?<=[A-Za-z])(-?\d)(?=[A-Za-z])", r"\1 ", text)
    text = JOINED_SYMBOLS.sub(r"\1 \2", text)
    text = DURATION.sub(r"(\1 \2)", text)
    text = re.sub(r"[A-Za-z_]+", lambda match: SYMBOLS.get(match[0].lower(), match[0]), text)
    # In kg/m2 s both factors divide; UDUNITS would multiply by the second. In kg/m2 s-1 it is right.
    return re.sub(r"/([A-Za-z]+\d?(?:[ .][A-Za-z]+\d?)+)(?=/|$)", r"/(\1)", text)


def split_scale_factor(spelling: str) -> tuple[str, str]:
    """Split a scaled symbol, such as 0.1 degC or degC/10, into its factor and the symbol."""
    if match := re.fullmatch(rf"({NUMBER}) ?[*.]? ?([A-Za-z_]+)", spelling):
        return match[1], match[2]
    if match := re.fullmatch(rf"([A-Za-z_]+) ?([*/ ]) ?({NUMBER})", spelling):
        return f"1/({match[3]})" if match[2] == "/" else match[3], match[1]
    return "1", spelling


def has_ambiguous_factor(text: str) -> bool:
    """Whether `text` is like degC*10, which means tenths to most authors and tens to UDUNITS."""
    return bool(re.search(r"[A-Za-z\d)] ?(?<!\*)[*×x] ?10+$", text.strip()))
