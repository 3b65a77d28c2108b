"""The hours in which an ad runs, in words and as bit masks."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adcast.data.cells.per_cell import BadCell
from adcast.exposure.hours import ALL_DAY, in_words, periods_of

NINE_TO_SIX = sum(1 << half for half in range(18, 36))


@given(st.lists(st.sampled_from([0, ALL_DAY, NINE_TO_SIX]) | st.integers(0, ALL_DAY), min_size=7, max_size=7))
def test_any_masks_are_read_back_from_their_words(masks):
    assert periods_of(in_words(",".join(map(str, masks)))) == tuple(masks)


@pytest.mark.parametrize("text", ["Mon-Fri 09:00-18:00", "monday to friday 9-18", "Mo, Tu-Fr 9:00-12:30, 12:30-18;"])
def test_office_hours(text):
    assert periods_of(text) == (NINE_TO_SIX,) * 5 + (0, 0)
    assert in_words(text) == "Mon-Fri 09:00-18:00"


def test_days_or_hours_may_stand_alone():
    assert periods_of("Sat-Mon") == (ALL_DAY, 0, 0, 0, 0, ALL_DAY, ALL_DAY)
    assert periods_of("9-18") == (NINE_TO_SIX,) * 7


@pytest.mark.parametrize("text", ["22-02", "Mon 9:15-10", "Mon 9-25", "T 9-10", "Mon 9am-5pm", ";", "1,2,3", "Mon 9"])
def test_hours_that_are_unclear_are_refused(text):
    with pytest.raises(BadCell, match="such as `Mon-Fri 09:00-18:00"):
        periods_of(text)
