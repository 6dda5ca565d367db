"""Short made-up pages."""

GERMAN = (
    "Am Montag traf Angela Merkel erstmals Emmanuel Macron in Berlin. Öffnen Sie das Fenster, und werfen Sie "
    "einen Blick auf die Stadt. Die Gespräche sollen in der kommenden Woche fortgesetzt werden."
)
ITALIAN = (
    "Ieri sera Giorgia Meloni ha incontrato Mario Draghi a Roma per parlare della situazione economica. "
    "I due hanno discusso a lungo anche della riforma delle pensioni e del bilancio dello Stato."
)
