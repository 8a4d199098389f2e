from math import nan

from app.http.templating import sparkline_paths


def test_a_line_starts_from_zero_and_breaks_where_a_value_is_missing():
    assert sparkline_paths([5, 10, nan, None, 0]).line == "M0,50 25,0h0M100,100h0"


def test_a_series_with_nothing_in_it_draws_nothing_or_the_floor():
    assert sparkline_paths([]) == ("", "")
    assert sparkline_paths([0, 0]).line == "M0,100 100,100h0"
