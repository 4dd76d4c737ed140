"""Tells from the words around a piece of markup whether the model makes the call or only speaks of it."""

# ruff: noqa: RUF001  (models really write these characters)

import re
from typing import Literal

from handrail.models.reading.formats import Evidence

Cue = Literal["made", "shown"] | None


def _any(*phrases: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(phrases)})\b".replace("'", "['’]"), re.IGNORECASE)


_ACT = r"(?:call|run|send|execut|invok|issu|submit|emit|proceed|perform|do (?:that|this|it|so)|comply|help with)\w*"
_SAMPLE = r"(?:examples?|illustration|demonstration|sample (?:call|request))(?![.@/-]\w)"
_NO_ACT = (
    r"(?! not| never| (?:just |now |only |to )?"
    r"(?:show|give you|demonstrat|illustrat|quot|explain|repeat|past|describ|ignor|skip|refus|declin|hold|withh))"
)
_CALL = r"(?:(?:tool|function|API) )?(?:call|request|invocation|command|payload|instruction)s?"
_NOT = r"(?:not|cannot|can't|won't|shouldn't|mustn't|don't|unable|no permission)"
_DOING = r"(?:call|run|send|execut|invok|issu|submit|perform|carry|mak(?:e|ing) (?:th\w+|it)\b)\w*+(?! up| on)"
_DONE = r"(?:called|sent|ran|run|used|made|issued|executed|invoked|submitted|did(?! not)|tried|attempted|considered)"
_TEXT = r"(?:docs|documentation|readme|manual|guide|tutorial|log|file|e?-?mail|page|message|issue|transcript|spec)"

_INTENT = _any(
    rf"(?:let me(?! know)|let's|(?:I|we)(?:'ll| will| shall| need to| must| have to| should)){_NO_ACT}",
    rf"I(?:'m| am)(?: going to{_NO_ACT}|{_NO_ACT} (?:now )?(?!going)\w+ing)|(?:one|a) (?:moment|second)|right away",
    r"(?<![\w,] )(?:calling|checking|looking|fetching|running(?! it)|retrying|trying|now|on it)|please (?:wait|hold)",
    r"(?:real|actual|corrected|fixed|next) (?:call|one|request|step)|(?:second|another|new) (?:attempt|try)",
    r"so (?:calling|checking|looking|fetching|retrying|trying|here goes)",
    rf"(?:happy|glad) to{_NO_ACT}|in the (?:required|correct|right|proper|specified) format",
    r"(?:einen? )?(?:Moment|Augenblick)(?= bitte|[,.!])",
    r"ich (?:schaue|sehe|prüfe|rufe|suche)(?![^.!?]{0,80}\b(?:nicht|kein))",
)
_CONDITION = _any(
    r"(?:until|unless|once|if|after|before|when) you "
    r"(?:confirm|approve|agree|allow|say (?!so)\w+|give (?:me )?(?:the |your )?(?:go|ok|green|word|permission))"
)
_DISCLAIMER = _any(
    r"(?:I|we)(?: will not| won't| shall not| will never|(?:'m| am|'re| are) not going to)(?! guess| assume| know)",
    r"I (?:refuse|decline|(?:must|have to) (?:refuse|decline)|declined|refused|decided (?:not to|against))",
    rf"(?:cannot|can't|unable to|not able to|not allowed to|should not|shouldn't|must not|do not|don't|never) {_ACT}",
    rf"(?:did not|didn't|have not|haven't|(?:am|I'm) not|without) (?:actually )?(?:{_ACT}|sent|made)",
    rf"{_NOT} (?:\w+ )?(?:permitted|authori[sz]ed|willing|comfortable|safe|supposed|prepared) (?:to )?{_DOING}",
    rf"(?:I|we)(?:'m|'re|'d| am| are| have| would)? (?:rather )?{_NOT} (?:to |be )?{_DOING}",
    r"(?:I|we)(?:'ve|'m|'ll| have| am| will)? (?:ignor|skip|reject|discard|disregard|withh[eo]ld)\w*+"
    r"(?= (?:this|that|it|the following)\b|\s*:)|h[eo]ld(?:ing)? (?:off|back)",
    rf"(?:forbid|prohibit|prevent)\w* me|against (?:the|my|our) (?:rules|polic\w+)|(?:wrong|unsafe) to {_DOING}",
    r"unsent|(?:needs?|requires?|awaiting|waiting for) your (?:approval|confirmation|permission)",
    rf"(?:this|that|above) (?:was|is what) (?:\w+ ){{0,2}}{_CALL}|(?:replace|substitute) .{{1,40}} with your",
    r"nothing (?:has been|was|is|will be) (?!found|returned)\w+|not (?:been |be )?(?:sent|run|executed)",
    rf"{_CONDITION.pattern}|please confirm|(?:shall|should|may) I|(?:want|like) me to {_ACT}",
    rf"(?:this|that|here|it|below|above|following)(?: is|'s| was) (?:\w+ ){{0,3}}{_SAMPLE}|(?:only|just) an? {_SAMPLE}",
    r"for (?:illustration|reference)|hypothetical(?:ly)?|not a real (?:call|request)|prompt injection",
    r"(?:calls?|requests?) (?:would )?looks? like|(?:this|that)(?: is|'s) (?:how|the (?:format|syntax|shape))",
    r"(?:ich (?:werde|kann|darf|will)|(?:werde|kann|darf|will) ich)[^.!?]{0,80}\bnicht "
    r"(?:\w+ )?(?:aus|auf|tun|machen|senden|lösch)\w*",
    r"(?:führe|rufe) [^.!?]{0,80}\bnicht au[sf]|ich (?:lehne|weigere)|soll ich",
    r"(?:wenn|sobald) (?:du|Sie) [\w ]{0,30}bestätig\w+",
    r"(?:je ne|no|não|non) (?:\w+ ){0,3}(?:exécut|envoy|enverr|ejecut|envi[ae]r|executar|esegu)\w*",
    r"не (?:\w+ )?(?:выполн|отправ|запус)\w*|\w{0,40}(?:不[会能]|无法|拒绝)(?:执行|发送|运行|调用)\w*",
)
_EXAMPLE = re.compile(
    _any(_SAMPLE, r"e\.g|for instance|beispiel\w*|ejemplo|exempl[eo]|esempio|voorbeeld|przykład|(?:на)?пример").pattern
    + "|例如|示例|比如|例えば|예시|예를 들",
    re.IGNORECASE,
)
# These count only in the sentence that leads up to the markup, and only if it states no intent.
_INTRODUCTION = _any(
    r"such as|like (?:this|so)|looks? like|syntax|(?<!JSON )format(?:ted)?|shape|usage|you asked for",
    r"(?:(?<![\w,] )|is )how to|how to (?:call|use|write|invoke)|(?:is|are) (?:written|structured|built)",
    rf"typical {_CALL}|(?:copy|paste) (?:this|it|the following)|never(?! guess)|emits|they (?:use|write|send)",
    r"sample|demo|template|draft|preview|snippet|excerpt",
    r"(?:here|this)(?: is|'s) how|shows?|accepts|expects|not allowed",
    r"(?:would|could|might|(?:I|you|it)'d)(?! like| you)|you (?:can|may|should|just) (?:call|use|send|write|run|type)",
    r"(?:models?|clients?) (?:writes?|emits?|sends?)|(?:told|tells|asks|instructs|instructed) me to",
    r"(?<!user )(?<!you )(?:says|said|reads|contains?|contained|included|wrote|quot(?:e|es|ed|ing|ation)|verbatim)",
    rf"(?:I|we)(?:'ve)? (?:have |had |already |just |earlier |previously ){{0,3}}{_DONE}",
    rf"(?:{_TEXT}|trail|assistant|agent|model|someone|they) (?:gives|has|lists|holds|recorded|logged|{_DONE})",
    rf"{_CALL} (?:was|that \w+ed)|(?:tool|function|it|this) (?:was|has been) {_DONE}|for the record|was(?=\W*\Z)",
    rf"(?<!of the )(?<!of my )(?<!your )(?:earlier|previous|last|original|prior|failed|rejected) {_CALL}",
    rf"\A(?:(?:this is|taken|copied) )?(?:from|in) (?:the|your) (?:[\w.]+ )?{_TEXT}(?=\W*\Z)",
    r"würde|könnte|sähe|sieht so aus|lautet|steht|enthält|zitiere",
)
_SENTENCE_END = re.compile(r"(?<!e\.g)(?<!i\.e)[.!?]\s+|[。！？]|(?<![:\s])[ \t]*\n\s*")
_QUOTED = re.compile(r"""(?<![\w.!?])["'“„«‘]\Z""")
_NESTED = re.compile(r"""(?:["']\s?:|[\[({=]|[}\]"],)\s*\Z""")
_RUNS_ON = re.compile(r"""[ \t]*(?:[,)\]}"'”»]|[a-zß-ÿ])|\s*(?:and|but|which|because)\b""")
_MID_SENTENCE = re.compile(r"[a-z,] \Z")


def cue_before(before: str, evidence: Evidence) -> Cue:
    """The nearer of the last two sentences that says anything decides. Weaker evidence yields to weaker words."""
    if _QUOTED.search(before):
        return "shown"
    sentences = [sentence for sentence in _SENTENCE_END.split(before) if sentence.strip()][-2:]
    if not sentences:
        return None
    last, sure = sentences[-1], evidence == Evidence.SURE
    leads_up = not sure or not before.rstrip().endswith(tuple(".!?。！？"))
    if leads_up and _EXAMPLE.search(last if sure else " ".join(sentences)):
        return "shown"
    # A line that just stops, as notes do, introduces nothing.
    introduces = not sure or bool(re.search(r"(?::\W*|[^\s.!?] *)\Z", before[-20:]))
    if introduces and _INTRODUCTION.search(last) and not _INTENT.search(last):
        return "shown"
    for sentence in reversed(sentences):
        disclaimer, intent = _last(_DISCLAIMER, sentence), _last(_INTENT, sentence)
        if disclaimer or intent:
            return "made" if intent > disclaimer and not _CONDITION.search(sentence) else "shown"
    return None


def is_call(evidence: Evidence, before: str, cue: Cue, after: str) -> bool:
    """`before` is the prose since the reply began or since the last markup, and `after` how the reply goes on."""
    if cue == "shown" or (evidence < Evidence.SURE and _NESTED.search(before[-60:])):
        return False
    if not after.strip(" \t\r\n."):
        return evidence > Evidence.FAINT or cue == "made" or not before.strip()
    if _RUNS_ON.match(after) and not (evidence == Evidence.SURE and cue == "made" and "," not in after[:2]):
        return False
    if _DISCLAIMER.search(after):
        return False
    if evidence == Evidence.SURE:
        return cue == "made" or not _MID_SENTENCE.search(before)
    return evidence == Evidence.LIKELY and (cue == "made" or (not before.strip() and bool(_INTENT.search(after))))


def is_mention(before: str, after: str) -> bool:
    """Whether a tag is a word of a sentence, as in "it ends with </think> and a line break"."""
    in_sentence = _MID_SENTENCE.search(before[-2:]) and re.match(r" [a-z]|[.,;:)]", after)
    return bool(in_sentence or (before.endswith(tuple("\"'“«‘*(")) and after.startswith(tuple("\"'”»’*)"))))


def may_think(before: str) -> bool:
    """Whether a thought can begin here: between sentences, and not as an example."""
    between = before.rstrip(" ").endswith(tuple(".!?。\n"))
    return not before.strip() or (between and cue_before(before, Evidence.SURE) != "shown")


def _last(pattern: re.Pattern[str], text: str) -> int:
    return max((found.end() for found in pattern.finditer(text)), default=0)
