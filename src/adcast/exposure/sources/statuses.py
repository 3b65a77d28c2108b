"""Whether a status says that an ad is on or off."""

import polars as pl

_ON = (
    "^(?:1|true|on|live|active|enabled|yes|running|serving|delivering|learning.*|eligible.*|limited.*"
    "|budget paused|aktiv|aktiviert|actif|activ[oa]|activée?|habilitad[oa]|ativ[oa]|ativad[oa]|attiv(?:at)?[oa])$"
)
_OFF = (
    r"^(?:0|false|no)$|\b(?:off|paused|disabled?|removed|inactive|archived|deleted|ended|completed|expired|stopped"
    "|suspended|cancell?ed|disapproved|rejected|not (?:delivering|eligible|serving|approved|running)"
    r"|pausiert|entfernt|beendet|inaktiv|en pause|en veille|supprimée?|pausad[oa]|eliminad[oa]|removid[oa]"
    r"|[ei]n pausa|quitad[oa]|finalizad[oa]|rimoss[oa]|terminée?|désactivée?|desactivad[oa]|deaktiviert)\b"
)


def is_live(statuses: pl.Series) -> pl.Series:
    """Null for what is no status. One that is paused by its budget is on, since it runs again the next day."""
    words = pl.first().cast(pl.String).str.replace_all("([a-z])([A-Z])", "$1 $2").str.replace_all("_", " ")
    words = words.str.to_lowercase()
    meaning = pl.when(words.str.contains(_ON)).then(True).when(words.str.contains(_OFF)).then(False)
    return statuses.to_frame().select(meaning.alias(statuses.name)).to_series()
