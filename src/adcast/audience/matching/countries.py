"""A country, from the ways that tables write it, as the two letters by which its phone numbers are read."""

from functools import cache

import phonenumbers

# ISO 3166-1: each country's two letters, its number, and its three letters.
_ISO_CODES = """
AD020AND AE784ARE AF004AFG AG028ATG AI660AIA AL008ALB AM051ARM AO024AGO AQ010ATA AR032ARG AS016ASM AT040AUT AU036AUS
AW533ABW AX248ALA AZ031AZE BA070BIH BB052BRB BD050BGD BE056BEL BF854BFA BG100BGR BH048BHR BI108BDI BJ204BEN BL652BLM
BM060BMU BN096BRN BO068BOL BQ535BES BR076BRA BS044BHS BT064BTN BV074BVT BW072BWA BY112BLR BZ084BLZ CA124CAN CC166CCK
CD180COD CF140CAF CG178COG CH756CHE CI384CIV CK184COK CL152CHL CM120CMR CN156CHN CO170COL CR188CRI CU192CUB CV132CPV
CW531CUW CX162CXR CY196CYP CZ203CZE DE276DEU DJ262DJI DK208DNK DM212DMA DO214DOM DZ012DZA EC218ECU EE233EST EG818EGY
EH732ESH ER232ERI ES724ESP ET231ETH FI246FIN FJ242FJI FK238FLK FM583FSM FO234FRO FR250FRA GA266GAB GB826GBR GD308GRD
GE268GEO GF254GUF GG831GGY GH288GHA GI292GIB GL304GRL GM270GMB GN324GIN GP312GLP GQ226GNQ GR300GRC GS239SGS GT320GTM
GU316GUM GW624GNB GY328GUY HK344HKG HM334HMD HN340HND HR191HRV HT332HTI HU348HUN ID360IDN IE372IRL IL376ISR IM833IMN
IN356IND IO086IOT IQ368IRQ IR364IRN IS352ISL IT380ITA JE832JEY JM388JAM JO400JOR JP392JPN KE404KEN KG417KGZ KH116KHM
KI296KIR KM174COM KN659KNA KP408PRK KR410KOR KW414KWT KY136CYM KZ398KAZ LA418LAO LB422LBN LC662LCA LI438LIE LK144LKA
LR430LBR LS426LSO LT440LTU LU442LUX LV428LVA LY434LBY MA504MAR MC492MCO MD498MDA ME499MNE MF663MAF MG450MDG MH584MHL
MK807MKD ML466MLI MM104MMR MN496MNG MO446MAC MP580MNP MQ474MTQ MR478MRT MS500MSR MT470MLT MU480MUS MV462MDV MW454MWI
MX484MEX MY458MYS MZ508MOZ NA516NAM NC540NCL NE562NER NF574NFK NG566NGA NI558NIC NL528NLD NO578NOR NP524NPL NR520NRU
NU570NIU NZ554NZL OM512OMN PA591PAN PE604PER PF258PYF PG598PNG PH608PHL PK586PAK PL616POL PM666SPM PN612PCN PR630PRI
PS275PSE PT620PRT PW585PLW PY600PRY QA634QAT RE638REU RO642ROU RS688SRB RU643RUS RW646RWA SA682SAU SB090SLB SC690SYC
SD729SDN SE752SWE SG702SGP SH654SHN SI705SVN SJ744SJM SK703SVK SL694SLE SM674SMR SN686SEN SO706SOM SR740SUR SS728SSD
ST678STP SV222SLV SX534SXM SY760SYR SZ748SWZ TC796TCA TD148TCD TF260ATF TG768TGO TH764THA TJ762TJK TK772TKL TL626TLS
TM795TKM TN788TUN TO776TON TR792TUR TT780TTO TV798TUV TW158TWN TZ834TZA UA804UKR UG800UGA UM581UMI US840USA UY858URY
UZ860UZB VA336VAT VC670VCT VE862VEN VG092VGB VI850VIR VN704VNM VU548VUT WF876WLF WS882WSM YE887YEM YT175MYT ZA710ZAF
ZM894ZMB ZW716ZWE
""".split()  # noqa: SIM905
_BY_NUMBER = {int(codes[2:5]): codes[:2] for codes in _ISO_CODES}
_BY_LETTERS = {codes[5:]: codes[:2] for codes in _ISO_CODES}
_BY_LETTERS |= {"UK": "GB", "EL": "GR", "UAE": "AE", "KSA": "SA", "GER": "DE", "XKX": "XK", "HOLLAND": "NL"}
_BY_LETTERS |= dict.fromkeys(("GREAT BRITAIN", "ENGLAND", "SCOTLAND", "WALES", "NORTHERN IRELAND"), "GB")
_BY_LETTERS |= {"UNITED STATES OF AMERICA": "US", "RUSSIAN FEDERATION": "RU", "KOREA, REPUBLIC OF": "KR"}


def region_of(text: str | None) -> str | None:
    """From two or three letters, a name, or a calling code such as +44. None unless it has phone numbers."""
    code = (text or "").strip().upper().replace(".", "").removeprefix("THE ")
    if code.startswith("+") and code[1:].isdecimal():
        code = phonenumbers.region_code_for_country_code(int(code))
    code = _BY_LETTERS.get(code, code)
    if code not in phonenumbers.SUPPORTED_REGIONS:
        code = _regions_by_name().get(code, code) if code else code
    return code if code in phonenumbers.SUPPORTED_REGIONS else None


def readings_of(written: list[str]) -> list[dict[str, str | None]]:
    """For a column's distinct values. There are two if some are numbers, which may be calling codes or ISO's."""
    numbers = [text for text in written if text.isdecimal()]
    named = {text: region_of(text) for text in written if not text.isdecimal()}
    dialled = named | {text: region_of(f"+{text}") for text in numbers}
    return [dialled, named | {text: region_of(_BY_NUMBER.get(int(text))) for text in numbers}] if numbers else [named]


@cache
def _regions_by_name() -> dict[str, str]:
    """In upper case, and in any language. English has the last word."""
    from phonenumbers.geodata.locale import LOCALE_DATA  # its package is slow to import

    def in_english(names: dict[str, str]) -> str:
        name = names.get("en", "")
        return names[name[1:]] if name.startswith("*") else name  # a star points to a language with the same name

    regions = {name.upper(): code for code, names in LOCALE_DATA.items() for name in names.values()}
    return regions | {in_english(names).upper(): code for code, names in LOCALE_DATA.items()}
