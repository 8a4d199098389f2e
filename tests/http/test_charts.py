import numpy as np
import pytest

from app.http.charts import points, split_chart
from app.planner.trends import OTHERS, Splits
from app.records.results import Period


@pytest.mark.parametrize(("rest", "names"), [(0.5, ["A", OTHERS]), (0.9, ["A"])])
def test_the_rest_is_left_out_of_a_split_where_it_would_fill_every_bar(rest, names):
    shares = np.array([[1 - rest, rest]])
    chart = split_chart(Splits(["A", OTHERS], (Period.numbered(1),), shares, shares), shares)
    assert [series["name"] for series in chart["series"]] == names


def test_a_large_amount_keeps_its_whole_units():
    assert points([12_345_678.4, 1 / 3, None, np.nan]) == [12_345_678, 0.333333, None, None]
