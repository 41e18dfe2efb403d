"""The numbers in a text, each kept whole with its sign and unit, however it is written."""

import re
from dataclasses import dataclass, replace
from decimal import Decimal

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_MONTH_NAMES = "january february march april may june july august september october november december"
_SPELT = {
    word: start + step * n
    for words, start, step in ((_SMALL, 0, 1), (_TENS, 20, 10), (_ORDINALS, 1, 1))
    for n, word in enumerate(words.split())
}
_MONTHS = {name[:end]: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for end in (3, 4, None)}
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "mn": 6, "billion": 9, "bn": 9, "trillion": 12}
_MONEY_SCALES = {"k": 3, "m": 6, "b": 9}  # as in $5m
# Each unit's spellings, in the singular.
_UNIT_NAMES = """$ usd dollar; € eur euro; £ gbp lb pound; ¥ jpy yen; ₹ inr rupee; ¢ cent;
    % percent per_cent; pp percentage_point; ms millisecond; s sec second; min minute; h hr hour; day; week;
    month; yr year; decade; century centuries; nm; µm μm micron; mm millimeter millimetre;
    cm centimeter centimetre; m meter metre; km kilometer kilometre; inch inches; ft foot feet; yd yard;
    mi mile; mph; km/h kph; acre; ha hectare; ng; µg μg mcg microgram; mg milligram; g gram;
    kg kilo kilogram; oz ounce; ton tonne; µl μl microliter microlitre; ml milliliter millilitre;
    l liter litre; gallon; °c celsius degrees_celsius; °f fahrenheit degrees_fahrenheit; bit; byte;
    kb kilobyte; mb megabyte; gb gigabyte; tb terabyte; kib; mib; gib; tib; kbps kbit/s; mbps mbit/s;
    gbps gbit/s; mb/s; gb/s; hz; khz; mhz; ghz; v volt; w watt; kw kilowatt; mw megawatt; kwh"""
_UNITS = {
    name.replace("_", " "): names[0] for names in map(str.split, _UNIT_NAMES.split(";")) for name in names
}
_CURRENCIES = "$€£¥₹"


def _any(words: list[str]) -> str:
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True)))


_MONTH, _DAY = rf"(?:{_any([*_MONTHS])})\b\.?", r"[0-3]?[0-9](?:st|nd|rd|th)?\b"
_WORD, _SCALE = rf"(?:{_any([*_SPELT])})\b", rf"(?:{_any([*_SCALES])})\b"
_NUMBER = re.compile(
    rf"""(?<![^\W぀-鿿])(?<![0-9][.,])(?<![a-z]-(?=[0-9]))(?:
      (?P<date>[0-9]{{4}}[-/][01]?[0-9][-/]{_DAY}
        | (?:{_DAY}\ (?:of\ )?{_MONTH}|{_MONTH}\ {_DAY}(?![.,][0-9]))(?:\ ?,?\ [0-9]{{4}}\b)?
        | {_MONTH},?\ (?:of\ )?[0-9]{{4}}\b)
    | (?P<code>v?[0-9]+(?:\.[0-9]+){{2,}}|v[0-9]+(?:\.[0-9]+)?|[0-9]+(?:[:/][0-9]+)+|[0-9]{{3}}0s\b)
    | (?P<before>(?:(?<![%)])[-−–](?![ (])|[-−(+]|minus[ ]
                |(?:US)?[{_CURRENCIES}]\ ?|(?:USD|EUR|GBP)\ ?){{0,3}})
      (?:(?P<digits>[0-9]{{1,3}}(?:[,\u202f\xa0][0-9]{{3}})+(?![0-9])(?:\.[0-9]+)?
                   |[0-9]+(?:\.[0-9]+|,[0-9]{{1,2}}\b)?|(?<![.)\]])\.[0-9]+)(?:(?:st|nd|rd|th)\b)?
        | (?P<words>(?:{_any(_TENS.split())})[-\ ](?!second){_WORD}|{_WORD}))
      (?P<closed>\))?
      (?:\ ?(?P<scale>{_SCALE}(?:\ {_SCALE})?))?
      (?:[-\ ]?(?P<unit>{_any([*_UNITS])}|(?<=[0-9])[kb])s?(?![a-z]|\.[a-z]))?
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_BETWEEN = re.compile(r"(?:[\s,;|/)\-–—~]|\b(?:to|and|or)\b)*")
_RANGE = re.compile(r"\s*(?:[-–—~]+|to|and|or)\s*")
_VERSION_CLUE = re.compile(r"(?:(?i:version|release)|\b[A-Z]\w+)\s$")

Date = tuple[int | None, int | None, int | None]  # year, month and day, as far as they are given


@dataclass(frozen=True, slots=True)
class Number:
    value: Decimal | Date | str  # text for what has no one value: 1.2.3, 10:30, 1/2/2024
    start: int
    end: int
    unit: str = ""
    scale: int = 0  # a power of ten, from a word such as "million"
    brackets: str = ""  # "sign" as in accounts, or "aside" after a word, where they may be either
    is_version: bool = False  # then 3.10 is not 3.1
    run: int = 0  # the same for numbers with no word between them, as in a range or a table's row

    def states(self, wanted: "Number", from_table: bool = False) -> bool:
        """A unit that either leaves out is no disagreement, and a date may be more exact than `wanted`.

        A table keeps its scale in a heading, and may bracket any cost, so labels `from_table` can lack both.
        """
        if isinstance(self.value, tuple):
            parts = wanted.value if isinstance(wanted.value, tuple) else (wanted.value, None, None)
            return all(part in (None, mine) for part, mine in zip(parts, self.value, strict=True))
        if self.unit and wanted.unit and self.unit != wanted.unit:
            return False
        if not (isinstance(self.value, Decimal) and isinstance(wanted.value, Decimal)):
            return str(self.value) == str(wanted.value)
        if (self.is_version or wanted.is_version) and not (self.unit or wanted.unit):
            return str(self.value).removesuffix(".0") == str(wanted.value).removesuffix(".0")
        is_scaled = not from_table or bool(self.scale and wanted.scale)
        return any(
            mine.scaleb(self.scale) == theirs.scaleb(wanted.scale) or (mine == theirs and not is_scaled)
            for mine in self._readings(from_table)
            for theirs in wanted._readings(False)
        )

    def is_like(self, other: "Number") -> bool:
        """Whether one could be given in the other's place, as two years or two sums of money could."""
        units = {self.unit.strip(_CURRENCIES), other.unit.strip(_CURRENCIES)}
        return self.is_date == other.is_date and len(units) == 1

    @property
    def is_date(self) -> bool:
        is_year = isinstance(self.value, Decimal) and self.end - self.start == 4 and 1000 <= self.value < 2200
        return (is_year and not self.unit) or isinstance(self.value, tuple)

    def _readings(self, may_be_unsigned: bool) -> list[Decimal]:
        assert isinstance(self.value, Decimal)
        is_either = self.brackets == "aside" or may_be_unsigned
        return [self.value] if not self.brackets else [-self.value, *[self.value] * is_either]


def find_numbers(text: str) -> list[Number]:
    numbers: list[Number] = []
    text = re.sub(r"([0-9] ?[A-Za-z]{1,3})-(?=[0-9])", r"\1~", text)  # 20GiB-64TiB, unlike COVID-19
    for match in _NUMBER.finditer(text):
        number = _number(match)
        if numbers:
            last, gap = numbers[-1], text[numbers[-1].end : number.start]
            number = replace(number, run=last.run + (not _BETWEEN.fullmatch(gap)))
            if (
                _RANGE.fullmatch(gap)
                and isinstance(last.value, Decimal)
                and isinstance(number.value, Decimal)
            ):
                shared = number.scale * (last.value < number.value)  # "three to five million", "20-30%"
                numbers[-1] = replace(last, unit=last.unit or number.unit, scale=last.scale or shared)
        numbers.append(number)
    return numbers


def _number(match: re.Match[str]) -> Number:
    if match["date"]:
        return Number(_date(match["date"].lower()), *match.span())
    if match["code"]:
        return Number(match["code"].lstrip("vV"), *match.span())
    before, unit = match["before"].lower(), (match["unit"] or "").lower()
    if digits := match["digits"]:
        value = Decimal(re.sub(r"[^0-9.]", "", re.sub(r",(?=[0-9]{1,2}$)", ".", digits)))
    else:
        value = Decimal(sum(_SPELT.get(word, 0) for word in re.split("[- ]", match["words"].lower())))
    scale = sum(_SCALES.get(word, 0) for word in (match["scale"] or "").lower().split())
    currency = re.search(f"[{_CURRENCIES}]|usd|eur|gbp", before)
    if unit == "k" or (currency and unit in _MONEY_SCALES):
        scale, unit = _MONEY_SCALES[unit], ""
    earlier = match.string[max(0, match.start() - 20) : match.start()]
    is_bracketed = "(" in before and (match["closed"] or match.string.startswith(")", match.end()))
    is_aside = re.search(r"\w ?$", earlier) or re.fullmatch("[12][0-9]{3}", digits or "")
    return Number(
        -value if re.search("[-−–]|minus", before) else value,
        *match.span(),
        unit=_UNITS.get(currency[0] if currency else unit, ""),
        scale=scale,
        brackets="" if not is_bracketed else "aside" if is_aside else "sign",
        is_version="." in (digits or "") and not scale and bool(_VERSION_CLUE.search(earlier)),
    )


def _date(text: str) -> Date:
    figures = re.findall("[0-9]+", text)
    if len(figures) == 3:
        return int(figures[0]), int(figures[1]), int(figures[2])
    year, day = (next((int(f) for f in figures if (len(f) == 4) == long), None) for long in (True, False))
    return year, next((_MONTHS[word] for word in re.findall("[a-z]+", text) if word in _MONTHS), None), day
