"""What an option's label says about the option, in the languages that we know."""

import re
import unicodedata

NUMBER = re.compile(r"(?<![\w.,])[+−-]?\d+(?:[.,]\d+)*")

# Each pattern covers "don't know", "not sure", "prefer not to say" and "does not apply".
_NO_ANSWER_BY_LANGUAGE = {
    "English": r"(i |i'd |i've |i'm |i am )?((really )?do ?n[o' ]?t (really )?(know|remember|recall)"
    r"( yet| enough( to \w+| about (it|this|them))?)?|not (really )?sure( yet)?|unsure"
    r"|(have )?no idea|(do ?n[o']?t (want|wish)|choose not|unable) to (answer|say|respond|disclose|rate)"
    r"|can ?n?[o']?t (say|choose|remember|recall)|no (opinion|answer|basis.*)|(would )?(prefer|rather) not (to )?\w+"
    r"|not applicable|does ?n[o']?t apply|n ?a|dk|dontknow|refused?( to answer)?|decline to \w+|not asked|skipped"
    r"|no response|(have ?n[o']?t|never) (used|tried|heard of)( it| this)?)",
    "German": r"(ich )?weiss (es )?(ich )?nicht|keine (angabe|antwort|meinung|ahnung)|k\. ?a"
    r"|(ich )?möchte (ich )?nicht (antworten|sagen|angeben)",
    "French": r"(je )?ne sai[st] pas|nsp|sans (opinion|réponse)|ne se prononce pas|(je ne suis )?pas sûre?|refus"
    r"|(je )?(préfère ne|ne souhaite) pas (répondre|le dire)",
    "Spanish": r"no (lo )?sé|no sabe|no (contesta|responde|aplica)|prefiero no \w+|ns|nc|no estoy segur[oa]",
    "Catalan": r"no ho s(é|ap)",
    "Italian": r"non (lo )?so|non sa|non risponde|preferisco non \w+",
    "Portuguese": r"não sei|não sabe|não respondeu?|prefiro não \w+|não se aplica",
    "Dutch": r"(ik )?weet (ik |het )?niet|geen (mening|antwoord)|wil (ik )?niet zeggen|zeg ik liever niet",
    "Nordic": r"vet (ej|inte|ikke)|ved ikke|vill (ej|inte) svara|ønsker ikke (at|å) svare|en osaa sanoa|en tiedä",
    "Baltic and Estonian": r"nezinu|nežinau|grūti pateikt|sunku pasakyti|ei tea|ei oska öelda",
    "Polish": r"nie wiem|trudno powiedzieć|odmowa( odpowiedzi)?|nie dotyczy",
    "Czech and Slovak": r"nevím|neviem|nechci odpov\w+",
    "South Slavic": r"ne znam|ne vem|не знам",
    "Hungarian": r"nem tudom|nem tudja|nem (válaszol|válaszolok|kívánok válaszolni)",
    "Romanian": r"nu știu|nu răspund|prefer să nu \w+",
    "Greek": r"δεν (ξέρω|γνωρίζω|απαντώ)|δξ|δγ|δα",
    "Turkish": r"bilmiyorum|fikrim yok|cevap yok|emin değilim|(belirtmek|cevap vermek) istemiyorum",
    "Russian and Ukrainian": r"(я )?не знаю|затрудняюсь ответить|отказ от ответа|нет ответа|важко (сказати|відповісти)",
    "Arabic": r"(أنا )?لا (أعرف|أعلم|أدري|يعرف|أتذكر|ينطبق|رأي( لي)?|إجابة|جواب)|(غير|لست) متأكد[ةا]?|ليس (لدي|لي) رأي"
    r"|أفضل عدم (الإجابة|الإفصاح|القول|الذكر)|رفض|أ?رفض الإجابة|لا (أرغب (في |ب)|أريد )الإجابة",
    "Persian and Urdu": r"نمی ?دانم|نظری ندارم|مطمئن نیستم|(مجھے )?(معلوم|پتہ) نہیں",
    "Hebrew": r"(אני )?לא (יודעת?|בטוחה?|רלוונטי)|אין (לי )?דעה|(מסרבת?|מעדיפה? לא) (לענות|להשיב)",
    "Hindi and Bengali": r"(मुझे )?(पता नहीं|नहीं पता|मालूम नहीं)|कह नहीं सकते|कोई राय नहीं|(আমি )?জানি ?না",
    "Thai": r"ไม่(ทราบ|รู้|แน่ใจ|ตอบ|มีความเห็น)",
    "Vietnamese": r"(tôi )?không (biết|chắc|trả lời|muốn trả lời)",
    "Indonesian and Malay": r"(saya )?tidak (tahu|yakin|pasti|menjawab)",
    "Filipino and Swahili": r"hindi (ko )?alam|sijui|sina uhakika",
    "Japanese": r"(わから|分から|分ら)ない|わかりません|(答え|回答し)たくない|無回答",
    "Chinese": r"我?不(知道|清楚|确定|確定|适用|適用)|说不清|拒[绝絕]回答|拒答|不[愿願]意?(回答|透露)",
    "Korean": r"(잘 )?(모름|모르겠다|모르겠음|모르겠습니다)|무응답|응답 거부",
}
_ARABIC_LETTERS = str.maketrans("ىیکة", "ييكه", "ـ")
_BETWEEN_PHRASES = re.compile(r"[/,;()،、・]| or | [-–—] ")
_FOR_INTERVIEWERS = re.compile(r"[(\[] ?(vol\.?|volunteered|spontaneous|do not read( out)?|dnro?) ?[)\]]")
_GENDER_ENDING = re.compile(r"/[תהةه]\b")
_OTHER = re.compile(
    r"(other|something else|sonstige[s]?|andere[s]?|autre|otr[oa]|altro)( ?[(,:].*| please.*)?", re.IGNORECASE
)


def folded(text: str) -> str:
    """People write accents, Arabic's hamza and vowel marks, and invisible direction marks in many ways."""
    letters = unicodedata.normalize("NFKD", text.casefold().replace("’", "'"))
    kept = (letter for letter in letters if not unicodedata.combining(letter) and unicodedata.category(letter) != "Cf")
    return "".join(kept).translate(_ARABIC_LETTERS)


_NO_ANSWER = re.compile(folded("|".join(_NO_ANSWER_BY_LANGUAGE.values())))


def says_no_answer(label: str) -> bool:
    """Whether the label is "don't know" or the like, or several such phrases."""
    text = _GENDER_ENDING.sub("", folded(NUMBER.sub("", label, count=1))).replace("n/a", "na")
    text = _FOR_INTERVIEWERS.sub("", text)
    phrases = [" ".join(part.split()).strip(" .:=–-。") for part in _BETWEEN_PHRASES.split(text)]
    return any(phrases) and all(_NO_ANSWER.fullmatch(phrase) for phrase in phrases if phrase)


def says_other(label: str) -> bool:
    """Whether the label is "other, please say" or the like."""
    return bool(_OTHER.fullmatch(label))


def says_all(label: str) -> bool:
    """Whether the label is "all of these" or the like."""
    return bool(re.match(r"(all|alle|tous|toutes|todo?a?s|tutt[ie])\b", folded(label)))
