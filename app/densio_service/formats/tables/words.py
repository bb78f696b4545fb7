"""What the words in a header say about its column."""

import re


def _all_of(words: str) -> frozenset[str]:
    return frozenset(words.split())


TIME = _all_of(
    """time timestamp datetime date stamp ts t epoch unix unixtime elapsed seconds millis
    changed updated created recorded received zeit zeitstempel datum uhrzeit tijd tijdstip temps
    heure horodatage fecha hora ora tid czas время дата 时间 時間 日時"""
)
STRONG_TIME = TIME - {"t", "ts", "seconds", "changed", "updated", "created", "received"}
TIME_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), ("seconds", 1.0)),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), ("milliseconds", 1e3)),
    **dict.fromkeys(("us", "µs", "microseconds"), ("microseconds", 1e6)),
    **dict.fromkeys(("ns", "nanoseconds"), ("nanoseconds", 1e9)),
    **dict.fromkeys(("min", "minutes"), ("minutes", 1 / 60)),
    **dict.fromkeys(("h", "hours"), ("hours", 1 / 3600)),
}
FILLERS = _all_of("utc ut gmt local lst last at of the reading sample event log start ending")
FIELDS = {
    "Y": _all_of("year yr yy yyyy jahr jaar année annee año ano anno år"),
    "m": _all_of("month mo mon mm mth monat maand mois mes mês mese månad"),
    "d": _all_of("day dy dd da tag dag jour dia día giorno"),
    "j": _all_of("doy dayyear yearday yday jday julianday julday jd julian"),
    "H": _all_of("hour hr hh hhmm hhmmss hrmn hrmin hourminute stunde uur heure hora ora"),
    "M": _all_of("minute min mn mi minuto"),
    "S": _all_of("second sec ss sekunde"),
    "f": _all_of("ms msec millisecond milliseconds millitm"),
}
"""The names of a date's and a clock's fields, each with its letter in `strptime`."""

NAME = _all_of(
    """name stream entity sensor tag tagname metric series topic variable device channel field
    measurement parameter signal key station item point var"""
)
END = _all_of("end stop to until bis ende tot fin")
IDENTIFIER = frozenset({"id", "no", "nr", "number"})
VALUE = frozenset({"value", "val", "state", "reading", "wert", "valeur", "valor", "waarde"})
STATUS = frozenset({"status", "state", "quality", "flag", "unit", "units", "mode", "note", "notes"})
COUNTER = IDENTIFIER | {"record", "index", "idx", "row", "n", "i", "seq", "sample", "unnamed", "0"}
SUMMARY = _all_of("total totals sum subtotal average avg mean min max summe gesamt")
FAULT = re.compile(r"#[A-Z/0]+[!?]|ERR(OR)?|FAULT|FAIL(ED)?|[Oo]ffline|None")
UNIT = re.compile(
    r"[\[(].*[\])]|.*[%°/²³µ].*|-|unitless|units?|deg.*|volts?|sec|min|ts|rn|avg|smp|rpm|pp[mb]|lux"
    r"|yr|mo|dy|hr|mn|[kmhc]?(?:[smgvawlnjkcf]|pa|wh|hz|bar)|h|psi|db|utc|yyyy.*|hh:.*",
    re.IGNORECASE,
)
WORD = re.compile(r"[^\W_]+")
CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
UNIT_IN_BRACKETS = re.compile(r"[\[(].*")


def words_of(header: str) -> list[str]:
    """The words of "lastChanged_UTC" are last, changed and utc."""
    return WORD.findall(CAMEL_CASE_BOUNDARY.sub(" ", header).lower())


def mentions(header: str, words: frozenset[str], beside: frozenset[str] = frozenset()) -> bool:
    """Whether it has some of these words, and no others but those allowed beside them."""
    found = set(words_of(header))
    return not found.isdisjoint(words) and found - words <= beside


def means_time(header: str) -> bool:
    """True of "Time (ms)", but not of "response time"."""
    return mentions(header, TIME, FILLERS.union(TIME_UNITS)) or words_of(header) == ["x", "value"]


def hints_time(header: str) -> bool:
    """True of "response time" too, and of "MESS_DATUM", "Year" and "YYYYMMDD"."""
    found = words_of(header)
    is_pattern = any(word.startswith(("yyyy", "timestamp", "datetime")) for word in found)
    is_named = field_of(header) == "Y" or (len(header) > 2 and means_time(header))
    return is_pattern or is_named or not STRONG_TIME.isdisjoint(found)


def field_of(header: str) -> str:
    """The field that it names, or nothing: "j" for "Day of year", and "Y" for "Year_RTM"."""
    found = [word for word in words_of(UNIT_IN_BRACKETS.sub("", header)) if word not in FILLERS]
    leads = len(found) > 1 and found[0] in ("year", "month", "day", "hour", "minute")
    spellings = ["".join(found), *found[:leads]]
    return next((field for word in spellings for field in FIELDS if word in FIELDS[field]), "")


def means_name(header: str) -> bool:
    return mentions(header, NAME, IDENTIFIER)


def means_value(header: str) -> bool:
    return mentions(UNIT_IN_BRACKETS.sub("", header), VALUE, NAME)


def time_unit(header: str) -> tuple[str, float]:
    """The unit that a header states, or else seconds, and how many of it make a second."""
    stated = (TIME_UNITS[word] for word in words_of(header) if word in TIME_UNITS)
    return next(stated, TIME_UNITS["s"])
