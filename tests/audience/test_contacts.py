"""Seeds in the spellings that marketers bring, and the files that platforms take."""

import base64
import hashlib
import uuid
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import adcast
from adcast.audience.matching.directory import Directory
from adcast.audience.matching.people import find_people
from adcast.audience.seeds import campaigns_of, match_report
from adcast.audience.upload import Upload
from adcast.data.source import Source
from adcast.data.writer import write_table

COUNT = 24
DEVICES = [uuid.uuid5(uuid.NAMESPACE_OID, str(number)) for number in range(COUNT)]
USERS = pl.DataFrame(
    {
        "user_id": range(100, 100 + COUNT),
        "email": [f"Ann.Lee{n}@gmail.com" for n in range(COUNT)],
        "phone": [f"+44 20 7946 00{n:02}" for n in range(COUNT)],
        "idfa": list(map(str, DEVICES)),
    }
)


def sha(text):
    return hashlib.sha256(text.encode()).hexdigest()


def sha64(text, encode=base64.b64encode):
    return encode(hashlib.sha256(text.encode()).digest()).decode()


SPELLINGS = {
    "id": ("user_id", lambda n: f"{100 + n}.0"),
    "id under another name": ("customer", lambda n: f"{100 + n}"),
    "hashed id": ("user_id", lambda n: sha(f"{100 + n}")),
    "untidy address": ("E-mail address", lambda n: f" ANN.LEE{n}@GMAIL.COM "),
    "gmail dots and plus": ("Email", lambda n: f"a.nnlee{n}+shop@googlemail.com"),
    "address with a name": ("to", lambda n: f"Ann <ann.lee{n}@gmail.com>"),
    "hashed for Meta": ("sha", lambda n: sha(f"ann.lee{n}@gmail.com").upper()),
    "hashed for Google": ("Email", lambda n: sha(f"annlee{n}@gmail.com")),
    "hashed as it stood": ("hash", lambda n: sha(f"Ann.Lee{n}@gmail.com")),
    "base64": ("em", lambda n: sha64(f"ann.lee{n}@gmail.com")),
    "base64 for URLs": ("key", lambda n: sha64(f"ann.lee{n}@gmail.com", base64.urlsafe_b64encode).rstrip("=")),
    "md5": ("email_md5", lambda n: hashlib.md5(f"ann.lee{n}@gmail.com".encode()).hexdigest()),
    "national phone": ("Mobile", lambda n: f"(020) 7946-00{n:02}"),
    "phone dialled abroad": ("tel", lambda n: f"0044 (0)20 7946 00{n:02}"),
    "phone with no plus": ("number", lambda n: f"4420794600{n:02}"),
    "phone with no zero": ("phone", lambda n: f"20794600{n:02}"),
    "phone hashed for Google": ("Phone", lambda n: sha(f"+4420794600{n:02}")),
    "phone hashed for Meta": ("phone", lambda n: sha(f"4420794600{n:02}")),
    "device in upper case": ("madid", lambda n: str(DEVICES[n]).upper()),
    "device with no hyphens": ("Mobile Device ID", lambda n: DEVICES[n].hex),
    "hashed device": ("maid", lambda n: sha(str(DEVICES[n]).upper())),
}


@pytest.mark.parametrize("case", SPELLINGS)
def test_seeds_match_in_any_usual_spelling_with_or_without_a_header(case, tmp_path):
    header, spelled = SPELLINGS[case]
    for lines in ([header], []):
        (tmp_path / "seeds.csv").write_text("\r\n".join([*lines, *map(spelled, range(COUNT))]), "utf-8-sig")
        assert find_people(Directory(USERS), tmp_path / "seeds.csv").users.tolist() == list(range(COUNT))


def test_plain_seeds_match_hashed_users():
    users = pl.DataFrame({"id": [sha(f"annlee{n}@gmail.com") for n in range(COUNT)]})
    assert find_people(Directory(users), USERS["email"]).users.tolist() == list(range(COUNT))


def test_seeds_and_campaigns_match_in_any_spelling_of_a_value():
    directory = Directory(USERS.select(id="idfa"))
    digests = [sha(str(id)) for id in DEVICES]
    for seeds in (DEVICES, [id.hex.upper() for id in DEVICES], [id.bytes for id in DEVICES], digests):
        assert find_people(directory, seeds).users.tolist() == list(range(COUNT))
    names = [str(DEVICES[0]), str(DEVICES[0]).upper()] * 12
    listed = find_people(directory, pl.DataFrame({"id": digests, "campaign": names}))
    assert [campaign.name for campaign in campaigns_of(listed, None, None)] == names[:1]


def test_the_report_counts_matches_by_column_and_explains_the_rest(tmp_path):
    lines = [f"ann.lee{n}@gmail.com,," for n in (0, *range(8))]
    lines += [f"x{n}@example.com,annlee{n}@gmail.com," for n in (8, 9, 10)] + [f",,020 7946 00{n}" for n in (11, 12)]
    lines += ["x@example.com,,", "X@example.com,,", "y@example.com,,", "ann at gmail,,", ",,4.42079E+11", ",,"]
    (tmp_path / "seeds.csv").write_text("\n".join(["Email,Email,Phone", *lines]))
    report = match_report(find_people(Directory(USERS), tmp_path / "seeds.csv"), Directory(USERS))
    assert (report["matched"], report["seeds"], report["by"]) == (13, 17, {"Email": 8, "Email (2)": 3, "Phone": 2})
    causes = {one["cause"].split()[0]: (one["people"], one["example"]) for one in report["unmatched"]}
    assert causes == {"well": (2, "***@e***.com"), "not": (1, "a*** *** ***"), "rounded": (1, "4***********")}


def test_fillers_and_lookalike_values_match_nobody():
    users = USERS.with_columns(phone=pl.lit("+44 20 7946 0999"), idfa=pl.lit(str(uuid.UUID(int=0))))
    users = users.with_columns(pl.col("email").str.replace("gmail", "example"))
    seeds = users.select("phone", "idfa", pl.col("email").str.replace(".", "", literal=True))
    assert set(find_people(Directory(users), seeds).users) == {-1}


def test_a_missing_country_is_named_as_the_cause():
    users = USERS.select("user_id", phone=pl.col("phone").str.replace("+44 ", "0", literal=True))
    seeds = pl.DataFrame({"phone": [sha(f"+4420794600{n:02}") for n in range(COUNT)]})
    with pytest.raises(adcast.AdcastError, match=r"0 of 24.*name it with --country"):
        match_report(find_people(Directory(users), seeds), Directory(users))
    assert find_people(Directory(users, "GB"), seeds).users.tolist() == list(range(COUNT))


PEOPLE = pl.DataFrame(
    {
        "id": [1, 2, 3, 4],
        "email": [" Ann.Lee+x@GMail.com", "B.Ob@Example.com", "=cmd|calc", "b.ob@example.com"],
        "work email": [None, "bob@work.example", None, "bob@work.example"],
        "phone": ["(415) 555-0100", "020 7946 0000", "12", "+44 (0)20 7946 0000"],
        "country": ["US", "GB", "GB", None],
        "gaid": [str(DEVICES[1]).upper(), None, str(uuid.UUID(int=0)), None],
    }
)


def uploaded(platform, folder, people=PEOPLE):
    with pytest.warns(adcast.AdcastWarning) as caught:
        files = Upload.of(platform, Directory(people), "users").write(np.arange(len(people)), folder / "list.csv")
    return {path.name: path.read_bytes().decode() for path in files}, " ".join(str(one.message) for one in caught)


def test_googles_file(tmp_path):
    files, warnings = uploaded("google", tmp_path)
    assert files == {
        "list.csv": f"Email,Email,Phone\n{sha('annlee@gmail.com')},,{sha('+14155550100')}\n"
        f"{sha('b.ob@example.com')},{sha('bob@work.example')},{sha('+442079460000')}\n",
        "list-devices.csv": f"Mobile Device ID\n{DEVICES[1]}\n",
    }
    assert "only 2 people; Google may not serve a list of fewer than 1,000" in warnings
    assert "left out 1 phone numbers" in warnings


def test_metas_file(tmp_path):
    assert uploaded("meta", tmp_path)[0] == {
        "list.csv": f"email,email,phone,madid\n{sha('ann.lee+x@gmail.com')},,{sha('14155550100')},{DEVICES[1]}\n"
        f"{sha('b.ob@example.com')},{sha('bob@work.example')},{sha('442079460000')},\n"
    }


def test_a_few_foreign_numbers_do_not_give_their_country_to_the_rest(tmp_path):
    phones = [f"(415) 555-01{n:02}" for n in range(20)] + ["+44 20 7946 0000"]
    files, warnings = uploaded("meta", tmp_path, pl.DataFrame({"phone": phones}))
    assert files == {"list.csv": f"phone\n{sha('442079460000')}\n"}
    assert "left out 20 phone numbers in 'phone' that could not be dialled; if they lack their country's" in warnings


def test_a_phone_number_has_the_country_that_its_row_names(tmp_path):
    phones, countries = ["(415) 555-0100", "020 7946 0000", "030 901820"], ["United States", "uk", "Deutschland"]
    files, _ = uploaded("meta", tmp_path, pl.DataFrame({"Billing Phone": phones, "Billing Country": countries}))
    assert files["list.csv"].split() == ["phone", *map(sha, ["14155550100", "442079460000", "4930901820"])]


@pytest.mark.parametrize(
    "countries",
    [["FRA", "deu", "GBR"], [250, 276, 826], [33, 49, 44], ["+33", "+49", "+44"], ["France", "DE", "England"]],
)
def test_a_country_is_read_in_any_usual_code(countries, tmp_path):
    people = pl.DataFrame({"phone": ["06 12 34 56 78", "030 901820", "020 7946 0000"], "country_code": countries})
    files, _ = uploaded("meta", tmp_path, people.with_columns(birth_country=pl.lit("US")))
    assert files["list.csv"].split() == ["phone", *map(sha, ["33612345678", "4930901820", "442079460000"])]


def test_a_country_that_is_not_understood_is_not_taken_for_the_default(tmp_path):
    people = pl.DataFrame({"phone": ["06 12 34 56 78", "020 7946 0000"], "country": ["Gaul", None]})
    with pytest.warns(adcast.AdcastWarning) as caught:
        Upload.of("meta", Directory(people, "GB"), "users").write(np.arange(2), tmp_path / "list.csv")
    assert (tmp_path / "list.csv").read_text().split() == ["phone", sha("442079460000")]
    assert "left out 1 phone numbers" in str(caught[0].message)


def test_each_phone_has_the_country_of_its_own_address(tmp_path):
    people = {"Billing Phone": "030 901820", "Billing Country": "DEU", "Shipping Phone": "020 7946 0000"}
    files, _ = uploaded("meta", tmp_path, pl.DataFrame(people | {"Shipping Country": "GBR"}))
    assert files["list.csv"].split()[1] == f"{sha('4930901820')},{sha('442079460000')}"


IDS = list(map(str, DEVICES[:4]))
MD5S = [hashlib.md5(one.encode()).hexdigest() for one in IDS]


@pytest.mark.parametrize("other", [{"idfa_md5": MD5S}, {"maid": MD5S}, {"device_id": list(map(str, DEVICES[4:8]))}])
def test_only_advertising_ids_are_uploaded(other, tmp_path):
    files, _ = uploaded("meta", tmp_path, pl.DataFrame(other | {"idfa": [*IDS[:3], None]}))
    assert files["list.csv"].split() == ["madid", *IDS[:3]]


def test_hashed_advertising_ids_alone_are_refused():
    with pytest.raises(adcast.AdcastError, match="advertising id, and users has none"):
        Upload.of("google", Directory(pl.DataFrame({"idfa_md5": MD5S})), "users")


@pytest.mark.parametrize(
    "people",
    [
        {"idfa": [*IDS[:2], None, None], "gaid": [None, None, *(one.replace("-", "") for one in IDS[2:])]},
        {"madid": IDS, "device_os": ["iOS", "iPadOS", "Android", "android"]},
        {"advertising_id": [IDS[0].upper(), IDS[1].upper(), *IDS[2:]]},
    ],
    ids=["names", "column", "letter case"],
)
def test_google_gets_a_file_for_each_system(people, tmp_path):
    files, _ = uploaded("google", tmp_path, pl.DataFrame(people))
    assert {name: text.splitlines()[1:] for name, text in files.items()} == {
        "list-ios.csv": IDS[:2],
        "list-android.csv": IDS[2:],
    }


def test_hashes_are_not_hashed_again(tmp_path):
    files, warnings = uploaded("meta", tmp_path, pl.DataFrame({"email_sha256": [sha64("a@example.com")]}))
    assert files == {"list.csv": f"email\n{sha('a@example.com')}\n"}
    assert "hashed already" in warnings


def test_the_command_uploads_neither_seeds_nor_the_control_group(run):
    number = pl.int_range(1500)
    users = pl.select(id=number, email=pl.format("u{}@example.com", number), group=pl.format("g{}", number % 10))
    users.write_csv("users.csv")
    users.filter(group="g0").head(40).select("email").write_csv("seeds.csv")
    line = (
        "lookalike users.csv --seeds seeds.csv --id id --size 1200 --model lr --set folds=2 --holdout 10% --for google"
    )
    out, err = run(line, "-o list.csv")
    sent, held = set(pl.read_csv("list.csv")["Email"]), pl.read_csv("list-holdout.csv")["id"]
    assert (len(sent), len(held)) == (1080, 120)
    assert sent <= {sha(f"u{n}@example.com") for n in set(range(1500)) - {*held, *range(0, 400, 10)}}
    assert "saved 1,080 rows to list.csv" in out
    assert "may not serve" not in err
    assert "end its name with .csv" in run(line, "-o list.parquet", status=2)[1]
    users.drop("email").write_csv("users.csv")
    assert "users.csv has none" in run(line, "-o other.csv", status=2)[1]


@settings(max_examples=20)
@given(
    st.sampled_from(["+44 20 7946 0000", "+1 (415) 555-0100", "+49 30/1234567", "+1-415-555-0100 x12"]),
    st.text("=+-(|A", max_size=2),
)
def test_a_kept_phone_number_gains_no_apostrophe_but_a_formula_does(tmp_path_factory, phone, tail):
    path = tmp_path_factory.mktemp("kept") / "x.csv"
    cells = [phone, f"'{phone}", f"{phone}{tail}+cmd|x"]
    write_table([pl.DataFrame({"phone": cells, "score": 1})], path)
    written = [line.split(",")[0] for line in Path(path).read_text().splitlines()[1:]]
    assert (written[0], written[2]) == (phone, f"'{cells[2]}")
    assert next(iter(Source.of(path))).frame["phone"].to_list() == cells
