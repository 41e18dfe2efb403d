"""Tells a reply that declines, as in "The context does not say", from an answer that has such words."""

from functools import lru_cache

import regex

from extractor.patterns import END, any_of

_OVER = rf"(?:{END}|[.!,;:\r\n\"”]| [-–—(]|—)"  # a clause ends
_NOT = r"(?: not|n't)"

_GIVEN = r"(?:provided|given|supplied|retrieved|available|attached|above)"
_PASSAGES = r"(?:context|passage|excerpt|snippet|search result|knowledge base)s?"
_DOCUMENTS = rf"(?:{_PASSAGES}|(?:document|text|source|article|material|file)s?|documentation|information)"
_THE = r"(?:(?:the|this|these|those|your|my|any of the) )?"
_SOURCE = rf"{_THE}(?:{_GIVEN} )?{_DOCUMENTS}(?: (?:that )?(?:you |you've |I was )?(?:{_GIVEN}|shared|gave))?"
_FACTS = r"(?:information|details?|answer|mention|indication|references? to|context|anything (?:about|on))"
_ANY_FACTS = rf"(?:(?:an?|the|any|that|this|enough|sufficient|specific|relevant|such) ){{0,3}}{_FACTS}"
_CAREFULLY = r"(?:(?:\w{1,16}ly|seem to|appear to) )?"
_SAY = r"(?:mention|say|state|specify|indicate|address|discuss|describe|answer|tell|explain)"
_HOLD = r"(?:contain|include|provide|give|have|offer|list|cover)"
_SAID = (
    r"(?:mentioned|stated|specified|provided|given|found|included|available|present|covered|addressed"
    r"|discussed|listed|answered|determined|contained)"
)
_I_CANNOT = (
    rf"(?:I (?:can(?:not|'t| not)|(?:could|do|did|have){_NOT}|(?:was|am){_NOT} able to|(?:was|am) unable to)"
    r"|I'm (?:unable|not able) to|[Uu]nable to|[Cc](?:annot|an't|ould not|ouldn't))"
    rf" {_CAREFULLY}"
)
_LOOK_UP = r"(?:find|found|locate|see|determine|tell|say|know|confirm|identify)"
_ASKED = r"(?:who|what|when|where|which|whether|if|why|how(?! to (?!answer))) \w"

# These name the passages or the missing information, so they count in any case, and in quotation marks.
_ABOUT_THE_SOURCE = [
    rf"{_SOURCE} (?:[^.\n]{{1,160}} but (?:it |they )?)?do(?:es)?{_NOT} {_CAREFULLY}"
    rf"(?:{_SAY}|{_HOLD} {_ANY_FACTS})",
    rf"{_THE}(?:{_GIVEN} {_DOCUMENTS}|{_PASSAGES}(?: {_GIVEN})?) do(?:es)?{_NOT} {_CAREFULLY}{_HOLD}",
    rf"{_SOURCE} (?:(?:(?:{_HOLD}|make)s?|has) no |lacks? {_ANY_FACTS}|says? nothing"
    r"|(?:is|are) (?:silent|insufficient|not (?:enough|sufficient)))",
    rf"(?:(?:none|neither) of|nothing in) {_SOURCE} {_CAREFULLY}(?:{_SAY}|specifie|{_HOLD}s? {_ANY_FACTS})",
    rf"(?:there(?: is|'s| are)(?: no|{_NOT}| insufficient)|no|not enough|insufficient) {_ANY_FACTS}"
    rf"(?:{_OVER}| (?:about|on|regarding|of|to|in) |(?: is| was| were| are)? {_SAID})",
    rf"(?:(?:it|this|that|(?:the|this|that) (?:answer|information|question))(?: is|'s| was| can| could) ?)?"
    rf"(?:can ?|could )?(?:(?:not|n?'t) |un(?=clear|known)){_CAREFULLY}(?:be )?(?:{_SAID} |clear "
    rf"|known,? |possible to \w{{1,12}} )?"
    rf"(?:in|from|by|with|based on) {_SOURCE}(?!\w)",
    rf"{_I_CANNOT}(?:{_LOOK_UP}|{_HOLD}|answer) (?:you with |access to )?"
    rf"(?:{_ANY_FACTS}|[^.\n]{{0,120}}(?:in|from|on|with|using) {_SOURCE}(?!\w))",
]
# A title may begin so too. Its capitals or its quotation marks set it apart.
_ABOUT_ONESELF = [
    rf"{_I_CANNOT}(?:{_LOOK_UP} {_ASKED}|(?:find|locate|determine|tell|say)(?: (?:it|that|this|anything))?"
    rf"(?: for (?:sure|certain))?{_OVER}|know (?:(?:that|this){_OVER}|the \p{{Ll}})|(?:determine"
    rf"|locate) \p{{Ll}}"
    r"|(?:answer|(?:help|assist)(?: you)? with) (?:that|this|your|the (?:question|request)))",
    rf"I(?:'m| am) (?:not sure|not certain|unsure)(?:{_OVER}| {_ASKED}| about | of )",
    rf"I (?:have|found|see) (?:no (?:{_ANY_FACTS}|idea)|nothing (?:about|on|in) )",
    rf"(?:[Ii]t(?: is|'s) )?[Nn]ot (?:mentioned|specified|stated){_OVER}",
]
_APOLOGY = (
    r"(?:(?:I'm |I am )?(?:(?:so|very|really|truly) )?sorry|I apologi[sz]e|(?:my )?apologies|unfortunately"
    r"|I'm afraid)"
)
_PREAMBLE = (
    rf"(?i:(?:{_APOLOGY}|as an AI[ \w]{{0,24}}|(?:based (?:\w{{1,8}} )?on|according to|from|in) {_SOURCE}"
    r"|I(?:'ve| have)? (?:looked|searched|checked|reviewed)[ \w]{0,64}?)[,.!]? (?:but |however, )?){0,2}"
)
_SENTENCE = rf"""["“]?{_PREAMBLE}(?i:{any_of(_ABOUT_THE_SOURCE)})|{_PREAMBLE}{any_of(_ABOUT_ONESELF)}"""

# "Parking fees are not mentioned in the documents." Any words may begin it, so a stream cannot wait for it.
LATE_REFUSAL = regex.compile(
    rf"(?i)(?:(?!but |(?:al)?though |which |and the )[^\s,.;:]{{1,24}} ){{1,12}}(?:is|are|was"
    rf"|were){_NOT} {_CAREFULLY}"
    rf"{_SAID} (?:anywhere )?in {_SOURCE}{_OVER}".replace("'", "['’]")
)


@lru_cache(maxsize=256)
def abstention_pattern(phrases: tuple[str, ...]) -> regex.Pattern[str]:
    """Matches an answer that begins with one of the phrases as a clause, or with a refusal in a sentence.

    A stream matches it against the answer's start, so it is bounded, and reaches less than 512 characters.
    """
    if not phrases:
        return regex.compile(any_of([]))
    spelt = any_of(regex.escape(" ".join(p.split()).rstrip(".!") or p) for p in phrases)
    phrase = rf"""["\x27“(\[]?(?i:{spelt})["\x27”)\]]?(?:{END}|[.!,;\r\n])"""
    return regex.compile(f"{_PREAMBLE}{phrase}|{_SENTENCE}".replace("'", "['’]"))
