"""The English words that the rules know by name."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Their full stop does not end a sentence.
SHORT_TITLES = _words(
    "Adm Amb Atty Brig Capt Cdr Cmdr Col Cpl Det Dr Drs Fr Gen Gov Govs Hon Insp Lt Maj Messrs Mlle Mme Mr "
    "Mrs Ms Mx Pres Prof Pvt Rep Reps Rev Sec Sen Sens Sgt Spc Supt"
)
TITLES = SHORT_TITLES | _words(
    "Admiral Alhaji Ambassador Archbishop Ayatollah Baroness Brigadier Captain Cardinal Chairman Chairwoman "
    "Chancellor Chief Coach Colonel Commander Commissioner Congressman Congresswoman Corporal Councillor "
    "Dame Deputy Detective Director Doctor Emir Emperor Empress Father Former General Governor Imam "
    "Inspector Judge King Lady Leader Lieutenant Lord Madam Madame Marshal Mayor Minister Miss Mister MP "
    "Mullah Officer Pastor Pope Premier President Presidents Prime Prince Princess Professor Queen Rabbi "
    "Representative Reverend Secretary Senator Senators Sergeant Sheikh Sheriff Sir Speaker Vice"
)
# Titles that are surnames too, as in Stephen King.
SURNAME_TITLES = _words("Cardinal Judge King Lord Marshal Mayor Pastor Pope Prince Sheikh")
MALE_TITLES = _words("Mr Mister Sir Lord King Prince")
FEMALE_TITLES = _words("Mrs Ms Miss Madam Madame Mme Lady Dame Baroness Queen Princess")
PARTICLES = _words(
    "al ap ben bin bint da dal das de degli dei del della den der des di do dos du el ibn la las le los "
    "ten ter ul van von y zu"
)
GENERATIONS = _words("Jr Sr II III IV")
# Institutions and things that are named like people.
NOT_PERSONS = frozenset(
    {
        "Charlie Hebdo",
        "Dow Jones",
        "Fannie Mae",
        "Freddie Mac",
        "Ginnie Mae",
        "Goldman Sachs",
        "Johns Hopkins",
        "Lockheed Martin",
        "Merrill Lynch",
        "Morgan Stanley",
        "Sallie Mae",
        "Wells Fargo",
    }
)
