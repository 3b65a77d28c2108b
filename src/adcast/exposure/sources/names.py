"""The usual names of columns, in the exports and interfaces of Google, Meta and Microsoft, and in logs."""

import re

# Earlier spellings win over later ones. Those between bars are equally good.
_ACCOUNT_ID = "accountid adaccountid customerid advertiserid"
_ACCOUNT = "accountname account adaccountname customerdescriptivename advertiser konto"
_CAMPAIGN = (
    "campaign campaignname kampagne kampagnenname namederkampagne campagne nomdelacampagne campaña nombredelacampaña"
    " campanha nomedacampanha campagna"
)
_AD_GROUP = (
    "adgroup adgroupname adset adsetname assetgroup assetgroupname anzeigengruppe namederanzeigengruppe"
    " groupedannonces grupodeanuncios"
)
_AD_NAME = "adname adgroupadadname namederanzeige keyword searchkeyword keywordtext adgroupcriterionkeywordtext"

_USUAL = {
    "date": "date day reportdate statdate timeperiod gregoriandate dateday stattimeday"
    " reportingstarts|datestart|startdate dt ds datum|fecha|jour tag día dia giorno berichtsstart"
    " débutdesrapports iniciodelinforme iníciodosrelatórios time data",
    "date_end": "reportingends datestop berichtsende findesrapports findelinforme términodosrelatórios",
    "exported": "exportdate exportedat exported extractedat snapshotdate loadedat fivetransynced airbyteextractedat",
    "time": "time|timestamp|unixtime|datetime|ts|eventtime|impressiontime edittime|changedat|updatedat|editedat date",
    "ad_id": f"adid adgroupadadid ad creativeid keywordid criterionid adgroupcriterioncriterionid lineitemid {_AD_NAME}"
    f" creative adgroupid|adsetid id {_AD_GROUP} lineitem campaignid {_CAMPAIGN} {_ACCOUNT_ID} {_ACCOUNT}",
    "account_id": _ACCOUNT_ID,
    "account": _ACCOUNT,
    "campaign_id": "campaignid",
    "campaign": _CAMPAIGN,
    "ad_group_id": "adgroupid adsetid",
    "ad_group": _AD_GROUP,
    "ad_name": _AD_NAME,
    "impressions": "impressions|impression|impr|imps|impressionen impresiones impressões impressioni"
    " exposure|exposures views",
    "bid": "bid|bidamount|bidprice maxcpc|cpcbid|maxbid|keywordbid|maxcpm|cpmbid|bidcap currentmaxcpc keywordmaxcpc"
    " adgroupcriterioneffectivecpcbid adgroupcriterioncpcbid effectivecpcbid defaultmaxcpc adgroupcpcbid cpcmax",
    "budget": "budget|dailybudget adsetbudget adsetdailybudget campaignbudget campaigndailybudget campaignbudgetamount"
    " budgetamount tagesbudget budgetderanzeigengruppe presupuesto orçamento",
    "budget_type": "adsetbudgettype budgettype campaignbudgettype campaignbudgetperiod budgettyp"
    " budgettypderanzeigengruppe",
    "clicks": "clicks|click|clicksall|klicks linkclicks inlinelinkclicks clics cliques clic linkklicks",
    "spend": "spend|cost|amountspent|spent|totalcost|kosten totalspent ausgegebenerbetrag ausgaben coût montantdépensé"
    " coste costo importegastado custo valorusado",
    "conversions": "conversions conversion conv conversionsqualified results purchases allconversions allconv"
    " conversiones conversões conversioni ergebnisse résultats resultados",
    "revenue": "revenue convvalue conversionvalue conversionsvalue purchasesconversionvalue purchaseconversionvalue"
    " websitepurchasesconversionvalue totalconvvalue allconvvalue allconversionsvalue convwert umsatz"
    " valeurdeconv valordeconv valorconv valoreconv",
    "currency": "currency|currencycode|accountcurrency|customercurrencycode|währung|währungscode",
    "request_id": "requestid|auctionid impressionid",
    "user_id": "userid|uid|user",
    "position": "position|positionid|slot|slotid|placement|placementid",
    "price": "totalecpm|ecpm price|winprice|clearingprice",
    "pctr": "pctr",
    "quality": "qualityecpm",
    "created": "created|createtime|createdat",
    "status": "status|live",
    "targeting": "targeting",
    "periods": "periods",
    "requests": "requests",
    "field": "field|setting",
    "value": "value|newvalue",
}
_UNIT = re.compile(r"\s*\([^)]*\)\s*$")  # as in "Amount spent (USD)"
_INTERFACE_AFFIXES = re.compile(r"^(?:segments|metrics)|micros$")
_SEGMENT = re.compile(r"device|network|placement|platform|publisher|country|region|city|^age|gender|hour|matchtype")
_STATUS = re.compile(
    r"(?:status|delivery|(?:campaign|group|set|^ad|keyword)state|auslieferung|statut|estado|^état|^stato)$"
    r"|^(?:état|statut|diffusion|estado|entrega|status|veiculação|stato|auslieferung)d[aeiou]"  # "of the campaign"
)


def usual_for(role: str, names: list[str]) -> list[str]:
    """Those of `names` that have the role's best spelling. More than one is a tie."""
    for spellings in _USUAL[role].split():
        if alike := [name for name in names if bare(name) in spellings.split("|")]:
            return [name for name in alike if not _UNIT.search(name)] or alike
    return []


def bare(name: str) -> str:
    """Without case, punctuation, a unit, and what Google's interface adds."""
    return _INTERFACE_AFFIXES.sub("", re.sub(r"[\W_]+", "", _UNIT.sub("", name)).casefold())


def is_in_millionths(name: str) -> bool:
    return name.casefold().rstrip(") ").endswith("micros")


def is_start(name: str) -> bool:
    """Whether a date is the first of a span, whose last is in another column."""
    return bool(re.search(r"starts?$|^(?:début|in[ií]cio)", bare(name)))


def is_segment(name: str) -> bool:
    """Whether platforms divide an ad's day by this column."""
    return bool(_SEGMENT.search(bare(name)))


def is_status(name: str) -> bool:
    return bool(_STATUS.search(bare(name)))
