"""How each language writes the names of people: its titles, particles and other cues."""

import re
from dataclasses import dataclass
from functools import cached_property

from crowdtrace.features.people.names.language import (
    CAPITALS,
    FEMALE_TITLES,
    MALE_TITLES,
    PARTICLES,
    SHORT_TITLES,
    SURNAME_TITLES,
    TITLES,
)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


@dataclass(frozen=True, eq=False)
class Customs:
    code: str
    male_titles: frozenset[str] = MALE_TITLES
    female_titles: frozenset[str] = FEMALE_TITLES
    other_titles: frozenset[str] = TITLES
    # Their full stop does not end a sentence.
    short_titles: frozenset[str] = SHORT_TITLES
    # Titles that are surnames too, as in Stephen King.
    surname_titles: frozenset[str] = SURNAME_TITLES
    particles: frozenset[str] = PARTICLES
    conjunctions: tuple[str, ...] = (" and ", " & ")
    # After these, a surname is a thing's name, as in "the Ford" or "in Jackson".
    before_things: tuple[str, ...] = ("the ", "The ", " in ", "In ")

    @cached_property
    def titles(self) -> frozenset[str]:
        return self.male_titles | self.female_titles | self.other_titles | self.surname_titles

    @cached_property
    def abbreviation(self) -> re.Pattern[str]:
        return re.compile(rf"\b(?:{'|'.join(sorted(self.short_titles))}|[{CAPITALS}](?<!I)|vs?)\. $")

    @cached_property
    def within_name(self) -> re.Pattern[str]:
        particles = "|".join(sorted(self.particles))
        return re.compile(rf"(?:[\s-]|[{CAPITALS}][.'’]?|\b(?:{particles})\b){{0,12}}")


_FOREIGN_PARTICLES = "al ben bin da de di ibn van von "

ENGLISH = Customs("en")
GERMAN = Customs(
    "de",
    male_titles=_words("Herr Herrn Hr Bundeskanzler Kanzler Präsident Minister Prinz Papst Sir"),
    female_titles=_words(
        "Frau Fr Bundeskanzlerin Kanzlerin Präsidentin Ministerin Königin Kaiserin Prinzessin Professorin"
    ),
    other_titles=_words("Dr Prof Professor Doktor Mag Ing General Kardinal Pfarrer Trainer Bürgermeister"),
    short_titles=_words("Dr Prof Hr Fr Mag Ing Dipl St geb bzw med jur phil rer nat"),
    surname_titles=_words("König Kaiser Herzog Bischof"),
    particles=_words(_FOREIGN_PARTICLES + "der vom zur"),
    conjunctions=(" und ", " & "),
    before_things=(
        " der ",
        "Der ",
        " die ",
        "Die ",
        " das ",
        " den ",
        " dem ",
        " ein ",
        " im ",
        " in ",
        "In ",
    ),
)
SPANISH = Customs(
    "es",
    male_titles=_words("Señor Sr Presidente Ministro Príncipe Papa Fray"),
    female_titles=_words("Señora Señorita Sra Srta Doña Dña Dra Doctora Presidenta Ministra Princesa Sor"),
    other_titles=_words("Dr Doctor Lic Ing Prof General Coronel Monseñor"),
    short_titles=_words("Sr Sra Srta Dña Dr Dra Lic Ing Prof Gral Mons Sto Sta"),
    surname_titles=_words("Rey Reina"),
    particles=_words(_FOREIGN_PARTICLES + "del la las los"),
    conjunctions=(" y ", " e "),
    before_things=(" el ", "El ", " la ", "La ", " del ", " al ", " en ", "En ", "calle "),
)
FRENCH = Customs(
    "fr",
    male_titles=_words("Monsieur Mgr Président Abbé Père"),
    female_titles=_words("Madame Mademoiselle Mme Mlle Présidente Princesse Sœur"),
    other_titles=_words("MM Mmes Me Maître Dr Docteur Pr Professeur Général Colonel"),
    short_titles=_words("MM Mme Mmes Mlle Mgr Dr Pr St Ste"),
    surname_titles=_words("Roi Prince Pape"),
    particles=_words(_FOREIGN_PARTICLES + "des du la le"),
    conjunctions=(" et ", " & "),
    before_things=(" le ", "Le ", " la ", "La ", " du ", " au ", " en ", "rue "),
)
PORTUGUESE = Customs(
    "pt",
    male_titles=_words("Senhor Sr Dom Ministro Príncipe Papa Padre Frei"),
    female_titles=_words("Senhora Sra Srta Dona Dra Doutora Ministra Rainha Princesa"),
    other_titles=_words("Dr Doutor Prof Professor Eng Presidente General Coronel"),
    short_titles=_words("Sr Sra Srta Dr Dra Prof Profa Eng Pe Sto Sta"),
    surname_titles=_words("Rei Bispo"),
    particles=_words(_FOREIGN_PARTICLES + "das do dos"),
    conjunctions=(" e ", " & "),
    before_things=(" em ", "Em ", " no ", "No ", " na ", "Na ", "rua "),
)
# These titles follow the name.
CHINESE = Customs(
    "zh",
    male_titles=_words("先生"),
    female_titles=_words("女士 小姐 夫人 太太"),
    other_titles=_words(
        "主席 总理 總理 总统 總統 总书记 總書記 部长 部長 院长 院長 市长 市長 教授 医生 醫生 老师 老師 博士 "
        "同志"
    ),
)

CUSTOMS = {each.code: each for each in (ENGLISH, GERMAN, SPANISH, FRENCH, PORTUGUESE, CHINESE)}
LATIN = (GERMAN, SPANISH, FRENCH, PORTUGUESE)

# What stands between two names of one person.
ALIAS = re.compile(
    r"\W*(?:(?:also|better|popularly|otherwise|widely|auch|besser|también|más|aussi|plus|também|mais) )?"
    r"(?:known as|a\.?k\.?a\.?|alias|nicknamed|n[ée]e|born|real name"
    r"|bekannt als|genannt|geb|geborene|bürgerlich|conocid[oa] como|apodad[oa]|nacid[oa]"
    r"|surnommée?|né|connue? comme|conhecid[oa] (?:como|por)|vulgo|(?<=[,(] )dite?|(?<=\()dite?"
    r"|[又原本笔筆艺藝别別化]名[为為叫]?|[又人亦][称稱])\W*",
    re.IGNORECASE,
)
