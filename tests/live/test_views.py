"""Exports, blinding, reports and the analysis."""

import csv
import json
import os
import re
import zipfile
from functools import partial

import numpy as np
import pypdf
import pytest
from python_calamine import CalamineWorkbook

import trialbandit
from tests.live.support import ADAPTIVE, ANYONE, bodies, enroll, protocol, read, secret_of, started
from trialbandit import InputError, Trial
from trialbandit.live.standing import Standing
from trialbandit.protocol.datafile import read_data
from trialbandit.report.render import svg
from trialbandit.report.trial import trial_report

AWKWARD = ["007", "=1+1", "@cmd", "-5", "+4917", "1e5", 'a,"b"', "NA", "http://example.org"]
ARMS = "Placebium", "Zetamab", "Quorazine"


def blinded(path, count=0, policy=ADAPTIVE, **settings):
    tables = protocol(policy, blinded=True, outcome="continuous", **settings)
    tables["arms"] = [{"name": name, "control": name == ARMS[0]} for name in ARMS]
    trial = Trial.open(tables, path)
    enroll(trial, count, means=dict(zip(ARMS, (0, 2, -3), strict=True)), site="<b>Oslo</b>")
    return trial


def tells(text):
    return any(arm in str(text) for arm in ARMS)


def test_a_csv_export_escapes_only_what_would_run_and_reads_back(path, tmp_path):
    trial = started(path, 8)
    for patient in AWKWARD:
        trial.allocate(patient, ANYONE)
    trial.export(file := tmp_path / "out.csv")
    header, *rows = csv.reader(file.read_text(encoding="utf-8").splitlines())
    assert header[:9] == ["patient", "sequence", "x", "sex", "arm", "p_A", "p_B", "p_C", "outcome"]
    assert [row[0] for row in rows[8:]] == ["007", "'=1+1", "'@cmd", *AWKWARD[3:]]
    data = read_data(file, trial.protocol, ["patient", "arm", "outcome", "covariates", "probabilities"])
    assert data.patients[8:] == AWKWARD and np.isnan(data.outcome[8:]).all()
    assert data.probabilities.tolist() == [list(b["probabilities"].values()) for b in bodies(trial, "allocation")]


def test_a_workbook_keeps_identifiers_as_text(path, tmp_path):
    trial = started(path)
    for patient in AWKWARD:
        trial.allocate(patient, ANYONE)
    trial.export(file := tmp_path / "out.xlsx")
    _, *rows = CalamineWorkbook.from_path(file).get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert [row[:3] for row in rows] == [[name, n, 0.5] for n, name in enumerate(AWKWARD, 1)]
    assert not re.search(rb"<f>|hyperlink", zipfile.ZipFile(file).read("xl/worksheets/sheet1.xml"))


def test_an_export_never_replaces_the_trial(tmp_path):
    trial = started(path := tmp_path / "trial.csv", 1)
    for target in (path, tmp_path / "trial.db"):
        with pytest.raises(InputError, match="cannot write"):
            trial.export(target, force=True)
    assert trial.verify().allocations == 1


def test_a_file_is_replaced_only_by_force_and_a_refusal_unblinds_nothing(path, tmp_path):
    trial, file = blinded(path), tmp_path / "outcomes.csv"
    head = trial.status().head
    for write, heading in ((trial.export, "patient"), (trial.log, "kind")):
        file.write_text("a site's own data")
        with pytest.raises(InputError, match=r"already exists.*--force"):
            write(file, unblind=True, why="board")
        assert file.read_text() == "a site's own data" and trial.status().head == head
        write(file, force=True)
        assert heading in file.read_text().splitlines()[0]


def test_a_covariate_keeps_its_column_whatever_its_name(path):
    trial = Trial.open(protocol(covariates={"withdrawn": {"levels": {"no": 0.5, "yes": 0.5}}}), path)
    assert trial.export().empty
    trial.allocate("P", {"withdrawn": "yes"})
    assert trial.export()[["withdrawn", "withdrawn_"]].to_numpy().tolist() == [["yes", 0]]


def test_the_past_stays_as_it_was(path, clock):
    trial = started(path, 3)
    clock.day = 1.5
    before = trial.export()
    clock.day = 2
    trial.correct("P1", 99), trial.withdraw("P2"), enroll(trial, 1, first=4)
    assert trial.export(as_of="2031-01-02").equals(before) and len(trial.export(as_of="2031-01-03")) == 4
    assert trial.export(as_of="2031-01-03T00:30+01:00").equals(before)
    for date in ("2030-12-31", "02/01/2031"):
        with pytest.raises(InputError):
            trial.export(as_of=date)


def test_nothing_tells_of_arms_in_a_blinded_trial_without_a_logged_reason(path):
    trial = blinded(
        path, 30, {"rule": "fixed", "stopping": {"looks": [20], "inferiority": 0.2, "statistic": "posterior"}}
    )
    assert bodies(trial, "elimination")
    patient, count = trial.allocate("new", ANYONE), len(read(trial))
    assert patient.arm is None and re.fullmatch(r"R\d{6}", patient.assignment)
    table, log = trial.export(), trial.log()
    assert not tells([patient, trial.patients(), trial.status(), table.to_csv(), log[1:].to_csv()])
    assert table["randomization_number"].iloc[-1] == patient.assignment and "elimination" not in set(log["kind"])
    views = [
        lambda **why: trial.reveal("new", **why).arm,
        lambda **why: trial.dispensing(site="<b>Oslo</b>", **why),
        lambda **why: trial.export(unblind=True, **why).to_csv(),
        lambda **why: trial.log(unblind=True, **why)[1:].to_csv(),
        lambda **why: trial.analyze(repeats=0, **why).to_json(),
        lambda **why: svg(trial.figures(closed=True, **why)["eliminations"]),
    ]
    for n, view in enumerate(views):
        with pytest.raises(InputError, match="why is required"):
            view(why="")
        assert len(read(trial)) == count + n
        shown = view(why=f"reason {n}", who="monitor")
        assert tells(shown) and secret_of(trial) not in str(shown)
        last = read(trial)[-1]
        assert (last.kind, last.who, last.why) == ("unblinding", "monitor", f"reason {n}")
    assert [p.patient for p in trial.patients() if p.code_broken] == ["new"] and trial.verify().allocations == 31


def test_only_their_owner_can_read_files_that_unblind(path, tmp_path, monkeypatch, request):
    monkeypatch.setattr("trialbandit.report.render.to_pdf", lambda html: b"")
    request.addfinalizer(partial(os.umask, os.umask(0o022)))
    trial, out = blinded(path), tmp_path / "out"
    for name, unblind in (("open", False), ("closed", True)):
        trial.export(out / f"{name}.csv", unblind=unblind, why="board")
        trial.log(out / f"{name}.xlsx", unblind=unblind, why="board")
        trial.report(out, closed=unblind, why="board")
    modes = {file.name: file.stat().st_mode & 0o777 for file in out.iterdir()}
    assert len(modes) == 8 and modes == {name: 0o600 if "closed" in name else 0o644 for name in modes}


def text_of(pdf):
    return " ".join(" ".join(page.extract_text() for page in pypdf.PdfReader(pdf).pages).split())


def test_the_open_and_closed_reports(path, tmp_path, clock):
    trial = blinded(path, 60, {"rule": "raae", "covariates": ["x"]}, patients=80)
    clock.day = 10
    trial.close_arm(ARMS[2], why=f"{ARMS[2]} does harm")
    trial.pause(why=f"to review {ARMS[1]}")
    opened = text_of(trial.report(tmp_path))
    assert "60 of its 80" in opened and "<b>Oslo</b>" in opened and "Enrollment paused" in opened
    assert not tells(opened.partition("Allocation is by")[0]) and "closed by" not in opened
    with pytest.raises(InputError, match="why is required"):
        trial.report(tmp_path, closed=True)
    closed = text_of(trial.report(tmp_path, closed=True, repeats=20, why="Board meeting"))
    for part in ("does harm", "Arms that the algorithm closed", "Re-randomization test", "95% interval"):
        assert part in closed
    pages = [(tmp_path / f"{name}-report.html").read_text(encoding="utf-8") for name in ("open", "closed")]
    assert not any("<b>Oslo" in text or secret_of(trial) in text for text in pages)


def test_reports_have_the_protocols_look_and_a_template_cannot_unblind(path, tmp_path, monkeypatch):
    monkeypatch.setattr("trialbandit.report.render.to_pdf", lambda html: b"")
    (look := tmp_path / "look").mkdir()
    (look / "logo.svg").write_text("<svg/>")
    (look / "report.html").write_text(
        "Ours: {{ logo }} {{ document.figures.enrollment.draw.args | default('hidden') }}"
    )
    tables = protocol(blinded=True) | {"report": {"logo": "look/logo.svg", "templates": "look"}}
    monkeypatch.chdir(tmp_path)
    enroll(trial := Trial.open(tables, path), 1)
    monkeypatch.chdir(tmp_path.parent)

    def page():
        return trial.report(tmp_path).with_suffix(".html").read_text(encoding="utf-8")

    assert page() == "Ours: data:image/svg+xml;base64,PHN2Zy8+ hidden"
    (tmp_path / "moved").mkdir()
    look.rename(tmp_path / "moved" / "look")
    assert "plain layout" in page()
    monkeypatch.chdir(tmp_path / "moved")
    assert trial.amend(tables, why="moved") == ["report.logo", "report.templates"] and page().startswith("Ours")


def test_regions_that_closed_together_share_a_row(path):
    trial = blinded(path, 70, {"rule": "surface-thompson", "covariates": ["x"]})
    closed = bodies(trial, "elimination")
    blocks = (block for section in trial_report(Standing(trial._ledger), True).sections for block in section.blocks)
    (table,) = (block for block in blocks if "Closed for" in getattr(block, "header", ()))
    assert len(table.rows) < len(closed) and "share a row" in table.caption
    assert {(row[0], row[4]) for row in table.rows} == {(body["arm"], str(body["enrolled"])) for body in closed}
    assert min(float(row[5]) for row in table.rows) == pytest.approx(min(b["statistic"] for b in closed), rel=1e-3)


@pytest.mark.parametrize("patients", [0, 1])
@pytest.mark.parametrize("outcome", ["binary", "continuous"])
def test_reports_at_the_very_start(outcome, patients, path, tmp_path, monkeypatch):
    monkeypatch.setattr("trialbandit.report.render.to_pdf", lambda html: b"")
    trial = Trial.open(protocol(outcome=outcome, control=outcome == "binary"), path)
    for n in range(patients):
        trial.outcome(trial.allocate(n, ANYONE).patient, 1)
    page = trial.report(tmp_path, closed=True, repeats=5).with_suffix(".html").read_text(encoding="utf-8")
    assert f"has {patients} of its 120" in page and not re.search(r"[> (]nan\b", page)


def test_the_analysis_is_that_of_the_simulation(path, monkeypatch, clock):
    from tests.live.test_same_as_simulated import demanding, run_live
    from trialbandit.analysis.planned import analyze
    from trialbandit.analysis.rerandomization import rerandomize

    tables = demanding(ADAPTIVE, "continuous") | {"subgroups": {"low": "x < 0.5"}}
    tables["arms"][0]["control"] = True
    trial, simulated = run_live(tables, path, clock, monkeypatch)
    arguments = (loaded := trialbandit.load(tables)), loaded.policies["p"], simulated.allocator
    expected, found = analyze(*arguments, simulated.cohort.people.member), trial.analyze(repeats=50, seed=3)
    assert np.isfinite(expected.low).all() and found.effects["subgroup"].tolist() == ["", "low"] * 2
    for name in ("estimate", "low", "high"):
        np.testing.assert_allclose(found.effects[name], getattr(expected, name).ravel())
    np.testing.assert_allclose(found.tests.query("primary")["p_value"], expected.primary.p_value[0])
    assert found.rerandomization.p_value == rerandomize(*arguments, 50, 3).p_value
    assert json.loads(found.to_json())["effects"][0]["estimate"] == pytest.approx(expected.estimate[0, 0, 0])
