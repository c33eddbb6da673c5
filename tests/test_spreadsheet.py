import io

import pandas as pd

from trialbandit.spreadsheet import write_csv


def test_only_text_that_a_spreadsheet_would_run_is_escaped():
    names = ["=1+1", "@SUM(A1)", "-2+3", "007", "-5", "NA", "Lev+5FU", "Ünal"]
    text = io.StringIO()
    write_csv(pd.DataFrame({"=name": names, "value": -1.5}), text)
    first = [line.split(",")[0] for line in text.getvalue().splitlines()]
    assert first == ["'=name", "'=1+1", "'@SUM(A1)", "'-2+3", "007", "-5", "NA", "Lev+5FU", "Ünal"]
    assert text.getvalue().splitlines()[1].endswith(",-1.5")


def test_numbers_are_formatted_as_pandas_would():
    values = [0.1 + 0.2, float("nan"), 1e-300, -2.5, float("inf"), 0.3, -2.5, 123456789012.0]
    table, text = pd.DataFrame({"a": values, "b": range(8), "c": float("nan"), "d": "x"}), io.StringIO()
    write_csv(table, text, "%.6g")
    assert text.getvalue() == table.to_csv(index=False, lineterminator="\n", float_format="%.6g")
    assert table["a"].dtype == float
