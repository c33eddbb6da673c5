"""`trialbandit trial ...`"""

import json
import re
import subprocess
import sys

import pytest
import tomlkit

from tests.live.support import edited, overwrite, protocol, read, started
from tests.support import command
from trialbandit import Trial


@pytest.fixture
def run(capsys, path, tmp_path):
    """Runs a command on the trial, checks its exit status, and returns its standard output or its error."""

    def run(name, *arguments, status=0):
        order = (*arguments[:1], path, *arguments[1:]) if name == "open" else (path, *arguments)
        found, out, error = command(capsys, "trial", name, *order)
        assert found == status, error
        assert not (status and out)
        return error if status else out

    return run


def written(tmp_path, **settings):
    (file := tmp_path / "trial.toml").write_text(tomlkit.dumps(protocol(outcome="continuous", **settings)))
    return file


def test_a_trial_from_the_command_line(run, tmp_path):
    assert "there is no trial" in run("allocate", "001", status=2)
    assert "open-label" in run("open", file := written(tmp_path, control=True))
    assert "never overwritten" in run("open", file, status=2)
    arm = run("allocate", "001", "x=0.5", "sex=f", "--site", "Oslo").strip()
    assert json.loads(run("allocate", "001", "sex=f", "x=0.5", "--json")) == {
        "patient": "001",
        "arm": arm,
        "sequence": 1,
    }
    for bad, message in ((["x=0.5", "x=0.6"], "twice"), (["x", "0.5"], "name=value"), (["x=2", "sex=f"], "0 to 1")):
        assert message in run("allocate", "002", *bad, status=2)
    run("allocate", "002", "x=0.1", "sex=m"), run("allocate", "003", "x=0.1", "sex=m")
    run("outcome", "001", "-1.5"), run("correct", "001", "-2e-1", "--why", "typo"), run("outcome", "002", "--lost")
    for bad in ([], ["1", "--lost"]):
        assert "either" in run("outcome", "003", *bad, status=2)
    (data := tmp_path / "outcomes.csv").write_text("patient,outcome\n003,4\n")
    assert "Recorded 1 outcome." in run("import", data)
    run("withdraw", "003"), run("note", "Dose was late"), run("pause", "--why", "review")
    assert "paused" in run("allocate", "004", "x=0.1", "sex=m", status=2)
    run("resume", "--why", "reviewed"), run("close-arm", "B", "--why", "harm")
    assert "trial.patients" in run("amend", written(tmp_path, control=True, patients=150), "--why", "more")
    run("stop", "--why", "funding")
    status = json.loads(run("status", "--json", "--overdue"))
    assert (status["phase"], status["observed"], status["lost"], status["planned"]) == ("stopped", 2, 1, 150)
    assert re.search(rf"\n001,1,0.5,f,{arm},.*,-0.2,observed", run("export"))
    run("export", "--out", file := tmp_path / "table.csv")
    assert "--force" in run("log", "--out", file, status=2) and "Dose was late" not in file.read_text()
    assert run("log", "--out", file, "--force") and "Dose was late" in file.read_text()
    assert "Dose was late" in run("log") and "3 enrolled of 150" in run("status")
    assert status["head"] in run("verify", "--head", status["head"]) and status["head"] in run("backup", tmp_path / "b")
    assert "95% interval" in run("analyze", "--repeats", "10") and json.loads(
        run("analyze", "--json", "--repeats", "0")
    )
    assert "repeats" in run("analyze", "--repeats", "-1", status=2)


def test_a_blinded_trial_from_the_command_line(run, tmp_path):
    run("open", written(tmp_path, blinded=True))
    answer = json.loads(run("allocate", "001", "x=0.5", "sex=f", "--json"))
    assert list(answer) == ["patient", "randomization_number", "sequence"]
    assert run("allocate", "001", "x=0.5", "sex=f").strip() == answer["randomization_number"]
    assert "p_A" not in run("export") and "p_A" in run("export", "--unblind", "--why", "final analysis")
    assert "--why" in run("reveal", "001", status=2) and "why" in run("export", "--unblind", status=2)
    arm = run("reveal", "001", "--why", "anaphylaxis").strip()
    assert re.search(rf"001 +{answer['randomization_number']} +{arm}", run("dispense", "--why", "morning round"))


def test_verify_exits_with_1_and_names_the_entry(run, path):
    first, second, *rest = read(trial := started(path, 2))
    overwrite(trial, [first, edited(second, draw=0.5), *rest])
    assert "entry 2:" in run("verify", status=1)
    assert "entry 2:" in run("export", status=1)


def test_allocating_loads_no_library_that_it_does_not_need(path):
    started(path, 8)
    script = (
        "import atexit, sys; from trialbandit.cli.main import main; atexit.register(lambda: print(*sys.modules));"
        f"main(['trial', 'allocate', {str(path)!r}, 'new', 'x=0.5', 'sex=f'])"
    )
    loaded = set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )
    assert "sqlalchemy" in loaded and not loaded & {"pandas", "alembic", "matplotlib", "weasyprint", "scipy.stats"}


def test_a_slip_of_the_hand_writes_nothing(run, path, capsys, tmp_path):
    tables = protocol()
    tables["covariates"]["x"]["missing"] = "allow"
    trial = Trial.open(tables, path)
    assert "give the identifier first" in run("allocate", "x=0.5", "sex=f", status=2)
    assert "empty" in run("note", " ", status=2)
    assert len(read(trial)) == 1
    assert "name is empty" in command(capsys, "trial", "open", written(tmp_path), "")[2]
