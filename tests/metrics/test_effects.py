import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from adcast.metrics.effects import ArmSummary, Difference, detectable_lift
from adcast.metrics.uplift import uplift_area, uplift_curve


def difference(treated, control):
    is_binary = set(np.unique(np.append(treated, control))) <= {0, 1}
    return Difference(ArmSummary.of(treated), ArmSummary.of(control), is_binary)


def test_with_plenty_of_events_the_interval_is_welchs():
    random = np.random.default_rng(0)
    treated, control = random.normal(5.2, 2, 9000), random.normal(5, 1, 3000)
    welch = stats.ttest_ind(treated, control, equal_var=False)
    found = difference(treated, control)
    assert found.effect / found.textbook_error == pytest.approx(welch.statistic)
    assert found.interval()[1:] == pytest.approx(tuple(welch.confidence_interval()), abs=0.001)


@pytest.mark.parametrize(
    ("treated", "control", "rate", "spread"), [(5000, 5000, 0.004, 0), (9000, 1000, 0.004, 0), (9000, 1000, 0.02, 1.5)]
)
def test_intervals_hold_the_truth_19_times_in_20_for_rare_and_heavy_tailed_outcomes(treated, control, rate, spread):
    random, usual = np.random.default_rng(1), rate * np.exp(spread**2 / 2)

    def arm(users, lift):
        outcomes = np.zeros(users)
        buyers = random.binomial(users, rate * (1 + lift))
        outcomes[:buyers] = random.lognormal(0, spread, buyers)
        return outcomes

    tests = [
        Difference(*(ArmSummary.of(own) for own in (arm(treated, 0.3), arm(control, 0))), not spread)
        for _ in range(1500)
    ]
    assert 0.93 <= np.mean([one.interval().low <= 0.3 * usual <= one.interval().high for one in tests]) <= 0.97
    assert 0.93 <= np.mean([lift.low <= 0.3 <= lift.high for one in tests if (lift := one.relative())]) <= 0.98


@given(st.integers(2, 300), st.integers(2, 300), st.floats(0, 1), st.floats(0, 1), st.sampled_from([0, 1.5]))
def test_an_interval_holds_its_estimate_mirrors_with_the_arms_and_agrees_with_the_lifts(n, m, p, q, spread):
    random = np.random.default_rng(0)
    treated, control = ((random.random(k) < r) * random.lognormal(0, spread, k) for k, r in ((n, p), (m, q)))
    found = difference(treated, control)
    effect, low, high = found.interval()
    assert low <= effect <= high
    assert low < high
    assert difference(control, treated).interval() == pytest.approx((-effect, -high, -low))
    if lift := found.relative():
        assert (lift.low > 0, lift.high < 0) == (low > 0, high < 0)


def test_a_detectable_lift_is_found_four_times_in_five():
    random, lift = np.random.default_rng(0), detectable_lift(0.03, 9000, 1000)
    pairs = zip(random.binomial(9000, 0.03 * (1 + lift), 1000), random.binomial(1000, 0.03, 1000), strict=True)
    arms = ([ArmSummary.of(1.0 * (np.arange(n) < k)) for n, k in ((9000, a), (1000, b))] for a, b in pairs)
    assert np.mean([Difference(*both, True).interval().low > 0 for both in arms]) == pytest.approx(0.8, abs=0.04)


def test_the_curve_and_its_area_are_those_of_a_loop():
    random = np.random.default_rng(0)
    uplifts = random.normal(size=400)
    effects = uplifts + random.normal(size=400)
    best_first = effects[np.argsort(-uplifts)]
    gains = np.array([best_first[:count].sum() / 400 for count in range(401)])
    assert uplift_curve(uplifts, effects, 8)["gain"] == pytest.approx(gains[::50])
    above = gains - np.linspace(0, gains[-1], 401)
    assert uplift_area(uplifts, effects).estimate == pytest.approx(np.trapezoid(above, dx=1 / 400))
    assert uplift_area(np.zeros(400), effects) == (0, 0, 0)
