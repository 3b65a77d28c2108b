"""The server's page, used in a browser as a planner or a marketer would use it."""

import re
import shutil

import polars as pl
import pytest
from browser import DESKTOP, PHONE, chromium, clipped, opened
from helpers import RELEASED, click_log, daily_report, server, train, wait_until
from playwright.sync_api import expect
from shops import shop_audience

import adcast

MARKUP = "<img src=x>"
LOG = (
    click_log(1000)
    .with_columns(device=pl.Series(["phone", "tablet", "desktop", "phone"] * 250))
    .rename({"noise": MARKUP})
)
FORMAT_1 = RELEASED / "format-1"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    train(LOG, "lr").save(folder / "click.model")
    LOG.select("price", "click").write_csv(
        log := tmp_path_factory.mktemp("log") / "log.csv", separator=";", decimal_comma=True
    )
    adcast.train(log, "click", model="lr").save(folder / "commas.model")
    shutil.copyfile(folder / "commas.model", folder / "replaced.model")
    status = pl.when(ad_id="ad18").then(pl.lit("Paused")).otherwise(pl.lit("Enabled"))
    adcast.exposure.fit(daily_report(ads=20, days=30).with_columns(status=status)).save(folder / "report.model")
    campaign = pl.format("Campaign {}", pl.col("ad_id").str.tail(1).cast(pl.Int64) % 3)
    adcast.exposure.fit(daily_report(ads=9, days=30).with_columns(campaign=campaign)).save(folder / "campaigns.model")
    few = LOG.select("ad", "price", "click", sale=(pl.col("price") > 1) ^ (pl.int_range(pl.len()) % 3 == 0))
    adcast.train(few, ["click", "sale"], model="lr").save(folder / "labels.model")
    ninth = adcast.train(few.select("ad", "price"), "price", model="lightgbm", objective="quantile", quantile=0.9)
    ninth.save(folder / "quantile.model")
    users = LOG.with_row_index("id")
    audience = adcast.lookalike(
        users.drop("click", "truth"), users.filter(click=1)["id"].head(150).to_list(), id="id", size=50, model="lr"
    )
    audience.model.save(folder / "audience.model")
    moved = (pl.col("device") == "phone") & pl.col("treated") | (pl.col("price") > 2)
    test = LOG.select("device", "price", treated=pl.int_range(1000) % 8 < 4).with_columns(bought=moved)
    adcast.lift(test.drop("price"), "bought", folds=3).model.save(folder / "uplift.model")
    shop_audience()[2].model.save(folder / "events.model")
    train(LOG, join={"ad": pl.DataFrame({"ad": ["a1", "a2"], "brand": ["x", "y"]})}).save(folder / "joined.model")
    return folder


@pytest.fixture(scope="module")
def tool(models):
    """Opens the page on one of the models."""
    with chromium() as browser, server(*sorted(models.iterdir()), FORMAT_1 / "exposure-log.model") as client:
        yield lambda width=DESKTOP: opened(browser, str(client.base_url), width)


def choose(page, model):
    page.select_option("#model", model)
    expect(headline(page)).to_be_visible()


def headline(page):
    return page.locator("#answer .headline")


def impressions(page):
    return float(headline(page).inner_text().removesuffix(" impressions").replace(",", ""))


def line_of(page, name):
    return page.locator(".lines li").filter(has=field(page, f"Running of {name}"))


def impressions_of(page, name):
    expect(headline(page)).to_be_visible()
    return float(line_of(page, name).locator("strong").inner_text().replace(",", ""))


def field(page, label):
    return page.get_by_label(label, exact=True)


def message(page, label):
    return page.locator(f"#{field(page, label).get_attribute('id')}-message")


def test_a_click_score_has_a_unit_and_a_comparison_and_is_the_models_own(tool, models):
    with tool() as page:
        choose(page, "click")
        assert field(page, "device").input_value() == "phone"
        assert len(field(page, "tags").input_value().split("|")) == 3
        field(page, "ad").fill("a3")
        row = {name: field(page, name).input_value() or None for name in LOG.columns if name not in ("click", "truth")}
        score = adcast.load(models / "click.model").predict(row)
        expect(headline(page)).to_have_text(f"{100 * score:.2g}% chance of click")
        expect(page.locator("#answer")).to_contain_text(re.compile(r"the average of [0-9.]+%"))
        assert page.locator("img").count() == 0


def test_a_mistyped_category_and_a_bad_number_get_a_message_beside_their_field(tool):
    with tool() as page:
        choose(page, "click")
        field(page, "device").fill("tabelt")
        expect(message(page, "device")).to_contain_text("Did you mean tablet?")
        field(page, "price").fill("dear")
        expect(message(page, "price")).to_have_text("'dear' is not a number.")
        expect(headline(page)).to_have_count(0)


def test_an_old_answer_goes_as_soon_as_an_input_changes_and_stays_gone_if_the_request_fails(tool):
    with tool() as page:
        choose(page, "click")
        page.route("**/predict", lambda route: route.abort())
        field(page, "price").press("1")
        assert headline(page).count() == 0
        expect(page.locator("#answer")).to_have_text("The server does not answer. Is it still running?")


def test_a_starting_number_is_not_misread_by_a_model_of_decimal_commas(tool, models):
    with tool() as page:
        choose(page, "commas")
        field(page, "price").fill("1.985")
        score = adcast.load(models / "commas.model").predict({"price": 1.985})
        expect(headline(page)).to_have_text(f"{100 * score:.2g}% chance of click")


def test_thousands_are_read_and_a_value_far_from_trainings_gets_a_message(tool, models):
    with tool() as page:
        choose(page, "commas")
        expect(message(page, "price")).to_be_hidden()
        field(page, "price").fill("35,000")
        score = adcast.load(models / "commas.model").predict({"price": 35_000})
        expect(headline(page)).to_have_text(f"{100 * score:.2g}% chance of click")
        expect(message(page, "price")).to_contain_text("far outside what training showed")
        shown = page.evaluate("import('./page/elements.js').then(({ percent }) => [0.996, 0.999999].map(percent))")
        assert shown == ["99.6%", "over 99.99%"]


def test_each_label_has_its_own_verdict_and_reasons_and_a_quantile_says_what_it_is(tool):
    with tool() as page:
        choose(page, "labels")
        titles = [re.compile("% chance of sale$"), "Why, for click", "Why, for sale"]
        expect(page.locator("#answer h2")).to_have_text(titles)
        choose(page, "quantile")
        expect(headline(page)).to_have_text(re.compile("price of at most [0-9.]+, 90% of the time"))


def test_an_audience_score_is_a_rank_among_the_users_who_are_no_seeds(tool):
    with tool() as page:
        choose(page, "audience")
        expect(page.locator("#answer")).to_contain_text("of the 850 other users")
        expect(headline(page)).to_have_text(re.compile(r"In the (top|bottom) [0-9.]+% of users"))


def test_an_uplift_is_what_the_treatment_changes(tool):
    with tool(PHONE) as page:
        choose(page, "uplift")
        expect(headline(page)).to_have_text(re.compile(r"The treatment raises bought by [6-9]\d\.?\d? points"))
        expect(page.locator("#answer")).to_contain_text(re.compile(r"device: phone\s*adds [0-9.]+ points"))
        assert clipped(page) == []


def test_a_user_has_one_rank_from_their_id_or_their_events(tool):
    users, orders, audience = shop_audience()
    user = users.filter(user_id=audience.table["user_id"][0]).row(0, named=True)
    with tool(PHONE) as page:
        page.select_option("#model", "events")
        expect(page.locator("#answer")).to_have_text("Give a user's user_id, or their events.")
        field(page, "user_id").fill("nobody")
        expect(message(page, "user_id")).to_contain_text("not made from this user")
        field(page, "user_id").fill(str(user["user_id"]))
        expect(page.locator("#answer")).to_contain_text("events: mix(product): as in events")
        by_id = page.locator("#answer p").all_inner_texts()
        assert by_id[0].startswith("In the top")

        field(page, "user_id").fill("")
        field(page, "age").fill(str(user["age"]))
        field(page, "events").fill(orders.filter(user_id=user["user_id"]).write_csv(quote_style="non_numeric"))
        expect(page.locator("#answer p")).to_have_text(by_id)
        assert clipped(page) == []
        field(page, "events").fill("time,product,price\n2026-01-02,Green Tea,dear")
        expect(message(page, "events")).to_have_text("Price: 'dear' is not a number.")


def test_a_summary_takes_real_item_names(tool):
    with tool() as page:
        page.select_option("#model", "events")
        page.get_by_text("Summaries, in place of the events").click()
        field(page, "events: mix(product)").fill("Green Tea")
        expect(page.locator("#answer")).to_contain_text("events: mix(product): Green Tea" + "raises")
        expect(message(page, "events: mix(product)")).to_be_hidden()


def test_the_page_says_what_training_found(tool):
    with tool() as page:
        choose(page, "joined")
        expect(page.locator("#findings .warning")).to_contain_text(["of rows matched"])


def test_an_ads_bid_can_be_seen_and_changed_by_keyboard_and_the_total_follows(tool, models):
    model = adcast.exposure.load(models / "report.model")
    largest = model.ads().row(0, named=True)
    name = largest["ad_id"]
    with tool() as page:
        choose(page, "report")
        today = model.totals()["expected"].item()
        assert impressions(page) == pytest.approx(today, abs=1)
        assert float(field(page, f"Bid of {name}").input_value()) == pytest.approx(largest["bid"])
        field(page, f"Running of {name}").focus()
        page.keyboard.press("Tab")
        page.keyboard.press("Tab")
        page.keyboard.type("2.05136")
        expected, standing = (model.forecast({"ad_id": name} | bid)["expected"].sum() for bid in ({"bid": 2.05136}, {}))
        assert impressions_of(page, name) == pytest.approx(expected, abs=1)
        assert impressions(page) == pytest.approx(today - standing + expected, abs=1)
        expect(page.locator("#answer")).to_contain_text(f"As things stand, it would be {today:,.0f}")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download").press("Enter")
        row = pl.read_csv(download.value.path()).filter(ad_id=name)
        assert (row["bid"].item(), row["bid until now"].item()) == (2.05136, largest["bid"])
        assert row.select(r"^impressions from .* \(expected\)$").item() == pytest.approx(expected, abs=0.1)
        page.get_by_role("button", name="Undo").click()
        assert impressions(page) == pytest.approx(today, abs=1)


def test_a_campaign_is_all_of_its_ads_and_its_edit_stays_when_they_are_listed(tool, models):
    model = adcast.exposure.load(models / "campaigns.model")
    with tool() as page:
        choose(page, "campaigns")
        whole = model.totals({"campaign": "Campaign 1"}).row(0, named=True)
        assert impressions_of(page, "Campaign 1") == pytest.approx(whole["expected"], abs=1)
        budget = round(whole["spend"] / 14 / 3, 2)
        field(page, "Daily budget of Campaign 1").fill(str(budget))
        cut = model.totals({"campaign": "Campaign 1", "budget": budget})["expected"].item()
        assert impressions_of(page, "Campaign 1") == pytest.approx(cut, abs=1)
        assert cut < 0.8 * whole["expected"]
        total = impressions(page)
        field(page, "A line for each").select_option("ad")
        field(page, "Find by name or id").fill("campaign 1")
        assert impressions(page) == total
        ads = model.ads().filter(campaign="Campaign 1")["ad_id"]
        expect(page.locator(".lines li")).to_have_count(len(ads))
        assert sum(impressions_of(page, ad) for ad in ads) == pytest.approx(cut, abs=len(ads))


def test_a_target_puts_the_amounts_that_reach_it_in_the_table(tool):
    with tool() as page:
        choose(page, "report")
        goal = round(1.3 * impressions(page))
        field(page, "Target").press_sequentially(f"{goal:,}")
        page.keyboard.press("Enter")
        expect(page.locator("#answer")).to_contain_text("To expect")
        assert goal <= impressions(page) < 1.01 * goal
        expect(page.locator(".lines li").first).to_contain_text(re.compile("Now [0-9.]+"))
        for setting in page.locator(".lines li").first.get_by_label(re.compile("^(Bid|Daily budget) of")).all():
            setting.fill("")
        expect(page.locator(".lines li").first).not_to_contain_text("Now ")


def test_a_field_keeps_the_focus_and_its_keys_while_answers_arrive_and_lines_change(tool, models):
    name = "ad19"
    with tool() as page:
        choose(page, "report")
        bid = field(page, f"Bid of {name}")
        present = bid.input_value()
        field(page, "Find by name or id").press_sequentially(name)
        bid.press("Control+a")
        page.keyboard.type("1.")
        expect(page.locator(".lines li")).to_have_count(1)
        page.keyboard.type("25")
        expect(bid).to_have_value("1.25")
        page.keyboard.press("Control+a")
        page.keyboard.press("Backspace")
        expect(headline(page)).to_be_visible()
        page.keyboard.press("Tab")
        expect(bid).to_have_value(present)

        goal = round(1.3 * impressions(page) / 1000)
        field(page, "Target").press_sequentially(f"{goal}k\n")
        bid.focus()
        expect(page.locator("#answer")).to_contain_text(f"To expect {goal},000")
        expect(bid).to_be_focused()
        expect(bid).not_to_have_value(present)
        field(page, "Days to forecast").fill("7")
        expect(headline(page)).to_be_visible()
        expect(page.locator("#answer")).not_to_contain_text("To expect")


def test_a_paused_ad_gets_nothing_and_the_reason_until_it_is_turned_on(tool):
    with tool() as page:
        choose(page, "report")
        assert impressions_of(page, "ad18") == 0
        expect(line_of(page, "ad18")).to_contain_text(re.compile("It is off now: .*paused", re.IGNORECASE))
        field(page, "Running of ad18").check()
        assert impressions_of(page, "ad18") > 1000


def test_a_mistyped_name_and_a_budget_of_nothing_get_a_message(tool):
    with tool() as page:
        choose(page, "report")
        field(page, "Daily budget of ad17").fill("0")
        expect(message(page, "Daily budget of ad17")).to_contain_text("must be above zero")
        expect(headline(page)).to_have_count(0)
        field(page, "Daily budget of ad17").fill("")
        field(page, "Find by name or id").fill("da17")
        expect(page.locator("form")).to_contain_text("Nothing has that in its name.")


def test_a_budget_whose_point_may_mark_thousands_is_asked_about(tool):
    with tool() as page:
        choose(page, "report")
        for typed, ways_out in (("35.000", "35000 or 35."), ("1.125", "1125 or 1.1250.")):
            field(page, "Daily budget of ad17").fill(typed)
            expect(message(page, "Daily budget of ad17")).to_contain_text(f"Write {ways_out}")
            expect(headline(page)).to_have_count(0)
        field(page, "Daily budget of ad17").fill("1.1250")
        expect(headline(page)).to_have_count(1)


def test_hours_are_read_and_written_in_words(tool):
    with tool() as page:
        choose(page, "exposure-log")
        name = page.locator(".lines h3").first.inner_text()
        line_of(page, name).get_by_text("More", exact=True).click()
        assert re.fullmatch("all|Mon.*:[03]0", field(page, f"Hours of {name}").input_value())
        field(page, f"Hours of {name}").fill("all")
        all_day = impressions_of(page, name)
        expect(page.get_by_role("img", name="Impressions at other bids")).to_be_visible()
        field(page, f"Hours of {name}").fill("Mon 03:00-04:00")
        assert impressions_of(page, name) < all_day / 2
        field(page, f"Hours of {name}").fill("mornings")
        expect(message(page, f"Hours of {name}")).to_contain_text("Mon-Fri 09:00-18:00")


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_nothing_is_cut_off_and_the_answer_is_in_view(tool, width):
    with tool(width) as page:
        for model in ("click", "audience", "report"):
            choose(page, model)
            assert clipped(page) == []
            page.locator("form input").last.scroll_into_view_if_needed()
            expect(page.locator(".glance") if width == PHONE else headline(page)).to_be_in_viewport()
        page.get_by_role("button", name="Add a new ad").click()
        assert impressions_of(page, "new ad 1") > 0
        assert clipped(page) == []


def test_a_replaced_model_brings_its_own_settings(tool, models):
    with tool() as page:
        choose(page, "replaced")
        shutil.copyfile(models / "click.model", models / "replaced.model")
        wait_until(lambda: len(page.request.get(f"{page.url}v1/models/replaced").json()["columns"]) > 1)
        field(page, "price").fill("2")
        expect(page.locator("#notice")).to_contain_text("replaced")
        expect(field(page, "device")).to_have_value("phone")
