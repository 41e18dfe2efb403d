"""Tells a reason after an answer, as in "Bergen, as the map shows", from more of the answer."""

import regex

from extractor.patterns import WORD_END, Pattern

_DASH = r"(?: (?:--?|–) | ?— ?)"
MAY_BEGIN = (
    rf"(?:,| ?[(;])? (?=because |since |due to )|(?:, | \()(?=as |given |see |according |based )|{_DASH}"
)

_WORD = r"[^\s.;:!?—]{1,24} "
_AUXILIARY = r"(?:is|are|was|were|ha[sd]|have|does|do|did|can|could|will|would|must|may)(?:n['’]t|not)?"
_REPORTS = (
    r"(?:show|say|state|indicate|confirm|mention|note|list|explain|suggest|report|make|give|put|name|tell)s"
)
_CLAUSE = (
    r"(?:(?:[Ii]t|[Tt]h(?:ey|ere|is|at)|[Ss]?[Hh]e|[Ww]e|I|you)(?:['’]\w{1,2})? \p{Ll}"
    rf"|(?:{_WORD}){{1,8}}(?:{_AUXILIARY}|{_REPORTS}|show|say|said|state|confirm|indicate){WORD_END}"
    rf"|(?:{_WORD}){{1,8}}\p{{Ll}}{{2,16}}(?:s|ed) (?:the|an?|it|so|there|that|at|on|in|from|by|with|to"
    rf"|\d){WORD_END})"
)
_CITES = (
    r"(?:as (?:\w{1,12}ly )?(?:shown|seen|given|written|per|\p{Ll}{3,12}ed)(?: (?!to )|[.)])"
    r"|(?:according to|based on) (?:the|this|your) |see (?:the|page|section|table|figure|above|p\.))"
)
_EXPLAINS = (
    rf"(?:(?:this is )?because |due to |given (?:that|the) |{_CITES}"
    rf"|(?:since|as)(?! (?:well|of|if|though|an? \w{{1,24}}[.,]|\w{{1,12}} as) ) {_CLAUSE})"
)
# A second dash or item shows an aside within the answer, or a list with a remark on each item.
_GOES_ON = rf"[^\n]{{0,160}}?(?:(?:\n[^\n]{{1,48}}?)?{_DASH}|[,;)] (?:and|or) [\p{{Lu}}\d])"
REASON = Pattern(
    rf"(?:(?:,? | \(|; |{_DASH})(?={_EXPLAINS})"
    rf"|{_DASH}(?=(?:[Tt]he|an?|its|their|which|both) \p{{Ll}}{{2,24}} \w|(?:\p{{Ll}}{{2,24}} ){{4}}"
    rf"|\w\w(?<!\d\d)(?<=(?={_CLAUSE})..)))"
    rf"(?!{_GOES_ON})"
)

_LONGEST = 60  # less than the tail that an answer keeps, so that all of it is seen
_PHRASE = regex.compile(r"(?![-*•] |\d+[.)] |[f-z]$)(?:\S+ ){0,6}\S+")
_VERB = regex.compile(
    rf"(?i:^\W*(?:it|they|he|she|we|I|you|there|this) )|\b{_AUXILIARY}\b| \p{{Ll}}{{3,}}(?<!e|hundr)ed\b"
)
_NAME_OR_NUMBER = regex.compile(r"(?:[^\s\p{Ll}]\S* (?:(?:of|the|de|van|and) )*)*[^\s\p{Ll}]\S*|\W*\d\S* \S+")
_ONE_WORD = regex.compile(r"(?!(?i:only|just|mainly|mostly|partly|largely|not|probably|simply)$)\S+")


def is_complete(answer: str, joint: str) -> bool:
    """Whether a reason adds nothing to `answer`. In "It shut because it flooded", the reason is the point.

    `joint` is what stands between them. A bare space says little, so it takes a name, a number or one word.
    """
    if len(answer) > _LONGEST or not _PHRASE.fullmatch(answer) or _VERB.search(answer):
        return False
    return bool(joint.strip() or _NAME_OR_NUMBER.fullmatch(answer) or _ONE_WORD.fullmatch(answer))
