"""What a spreadsheet's numbers mean: a date is stored as a count of days, and 25% as 0.25."""

import re
from datetime import datetime, timedelta
from xml.etree.ElementTree import Element

# The formats that a workbook names by number alone. Those in words depend on the reader's locale.
_BUILT_IN = {
    1: "0",
    2: "0.00",
    3: "#,##0",
    4: "#,##0.00",
    **dict.fromkeys(range(5, 9), "currency"),
    9: "0%",
    10: "0.00%",
    11: "0.00E+00",
    12: "# ?/?",
    13: "# ??/??",
    14: "mm-dd-yy",
    15: "d-mmm-yy",
    16: "d-mmm",
    17: "mmm-yy",
    18: "h:mm AM/PM",
    19: "h:mm:ss AM/PM",
    20: "h:mm",
    21: "h:mm:ss",
    22: "m/d/yy h:mm",
    37: "#,##0;(#,##0)",
    38: "#,##0;[Red](#,##0)",
    39: "#,##0.00;(#,##0.00)",
    40: "#,##0.00;[Red](#,##0.00)",
    **dict.fromkeys(range(41, 45), "accounting"),
    45: "mm:ss",
    46: "[h]:mm:ss",
    47: "mm:ss.0",
    48: "##0.0E+0",
}
# The parts of a format whose letters do not stand for a day, an hour or the like.
_LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]|currency', re.IGNORECASE)


class NumberFormats:
    """The number format of each cell style in a workbook."""

    def __init__(self, styles: Element, workbook: Element) -> None:
        codes = {str(number): code for number, code in _BUILT_IN.items()}
        for custom in styles.iterfind("{*}numFmts/{*}numFmt"):
            codes[custom.get("numFmtId", "")] = custom.get("formatCode", "")
        self._codes = {
            str(index): codes.get(style.get("numFmtId", ""), "")
            for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        }
        settings = workbook.find("{*}workbookPr")
        self._from_1904 = settings is not None and settings.get("date1904") in ("1", "true")

    def read(self, style: str, value: str) -> tuple[str, str]:
        """Return the value, as a date or a time if it is one, and a note of its format."""
        code = self._codes.get(style, "")
        if code.lower() in ("", "general", "@"):
            return value, ""
        letters = _LITERALS.sub("", code).lower()
        is_duration = "[" in letters
        if re.search("[dmyhs]", letters) and not is_duration:
            value = self._date_or_time(value, has_day=bool(re.search("[dy]|mmm", letters)))
        return value, f" (format {code})"

    def _date_or_time(self, value: str, has_day: bool) -> str:
        try:
            days = float(value)
            moment = self._day_zero(days) + timedelta(seconds=round(days * 86400))
        except (ValueError, OverflowError):
            return value
        if days < 0:
            return value
        if days < 1 and not has_day:
            return moment.time().isoformat()
        return moment.isoformat(" ").removesuffix(" 00:00:00")

    def _day_zero(self, days: float) -> datetime:
        if self._from_1904:
            return datetime(1904, 1, 1)
        # Excel's day 60 is 29 February 1900, which never was.
        return datetime(1899, 12, 30 if days >= 60 else 31)
