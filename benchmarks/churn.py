"""Each page for 50 ads that are replaced every week for two years, beside 50 that last.

Times are processor time, and memory is what Python and NumPy allocate at the peak.
"""

import time
from collections.abc import Callable
from statistics import median

from benchmarks.inputs import replaced_weekly, shop_results
from benchmarks.installation import installation
from benchmarks.measure import duration, peak_megabytes, print_table
from benchmarks.pages import actions

ADS, DAYS = 50, 730


def processor_seconds(action: Callable[[], object]) -> float:
    def once() -> float:
        start = time.process_time()
        action()
        return time.process_time() - start

    return median(once() for _ in range(3))


def main() -> None:
    results = shop_results(ADS, DAYS)
    with installation() as site:
        lasting, replaced = (actions(site, each) for each in (results, replaced_weekly(results)))

        def row(name: str) -> list[str]:
            before, after = processor_seconds(lasting[name]), processor_seconds(replaced[name])
            peak = f"{peak_megabytes(replaced[name]):.0f} MB"
            return [name, duration(before), duration(after), f"{after / before:.1f}", peak]

        print_table(["Page", "Lasting", "Replaced", "Times", "Peak memory"], map(row, lasting))


if __name__ == "__main__":
    main()
