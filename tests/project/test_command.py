import codecs
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from shapeguard import progress
from shapeguard.project import workers

ROOT = Path(__file__).parents[2]
PAIRS = """
def pairs(x: Float[A, "n"]):
    y = x + 1
    return y.reshape(-1, 2)
"""
DOUBLE = """
def double(x: Float[A, "n"]) -> Float[A, "n"]:
    return x * 2
"""


def test_a_cause_on_a_later_line_of_the_error_is_shown(project):
    source = """
def halves(x: Float[A, "n"]):
    if len(x) % 2:
        raise ValueError("Could not split it.\\n The length is odd.")
    return x
"""
    project.write("ops.py", source)
    lines = project.run("check", ".")[1].splitlines()
    assert lines[1:3] == ["  ValueError: Could not split it.", "  The length is odd."]


def test_a_finding_in_each_format(project):
    project.write("a,b/ops.py", f"{PAIRS}{DOUBLE}print('noise')")
    path = str(Path("a,b/ops.py"))
    code, out, err = project.run("check", ".")
    assert code == 1
    assert out.splitlines()[:3] == [
        f"{path}:4: pairs is invalid at n=1; it works exactly when n % 2 == 0",
        "  ValueError: cannot reshape array of size 1 into shape (2)",
        "  If that is intended, add above it: # shapeguard: where n % 2 == 0",
    ]
    assert re.fullmatch(r"2 functions in 1 file: 1 valid, 1 invalid \(.* s\)", out.splitlines()[3])
    assert err == "shapeguard: importing 1 file, which runs the code there\n"
    found = project.check("a,b")
    fields = ("file", "line", "status", "tested", "counterexample", "precondition")
    assert [found["pairs"][key] for key in fields] == [
        path,
        4,
        "invalid",
        0,
        {"n": 1},
        "n % 2 == 0",
    ]
    assert [found["double"][key] for key in fields] == [path, 6, "valid", 0, None, "True"]
    line = project.run("check", "--format", "github")[1].splitlines()[0]
    assert line.startswith(
        f"::error file={path.replace(',', '%2C')},line=4,title=shapeguard::pairs"
    )
    assert "n %25 2 == 0%0A  ValueError" in line


def test_it_runs_as_a_module_and_is_declared_as_a_script_and_a_hook(project):
    project.write("ops.py", DOUBLE)
    done = subprocess.run(
        [sys.executable, "-m", "shapeguard", "check", "-v", "ops.py"],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout.splitlines()[0]) == (
        0,
        "ops.py:2: double is valid for n >= 1",
    )
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    assert scripts == {"shapeguard": "shapeguard.project.command:main"}
    assert "entry: shapeguard check\n" in (ROOT / ".pre-commit-hooks.yaml").read_text()


def test_a_terminal_gets_a_progress_bar(project, monkeypatch):
    project.write("ops.py", PAIRS + DOUBLE)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "[############............] 1/2 ops.py" in project.run("check")[2]


def test_one_bad_file_or_function_loses_only_itself(project, monkeypatch):
    monkeypatch.setattr(workers, "GRACE_SECONDS", 4)
    for name, line in {
        "missing": "import no_such_module",
        "exits": "raise SystemExit(3)",
        "dies": "import os; os._exit(7)",
        "sleeps": "import time; time.sleep(1000)",
    }.items():
        project.write(f"{name}.py", DOUBLE.replace("double", name) + line)
    project.write("syntax.py", "\ndef (")
    killer = 'def killed(x: Float[A, "n"]):\n    import os\n    os.kill(os.getpid(), 9)\n'
    project.write("ops.py", f"{DOUBLE}{killer}{PAIRS}")
    found = project.check("--timeout", "2")
    expected = {
        "dies": ("skipped", "importing it crashed its process (exit code 7)"),
        "exits": ("skipped", "importing it raises SystemExit: 3 on line 4"),
        "missing": ("skipped", "No module named 'no_such_module'"),
        "sleeps": ("skipped", "importing it timed out, and was stopped after 6 s"),
        "<module>": ("skipped", "it cannot be read (SyntaxError: invalid syntax)"),
        "double": ("valid", "double is valid for n >= 1"),
        "killed": ("unknown", "crashed its process"),
        "pairs": ("invalid", "at n=1"),
    }
    assert found.keys() == expected.keys()
    for name, (status, words) in expected.items():
        assert (found[name]["status"], words in found[name]["message"]) == (status, True), name


def test_exit_codes_where_little_can_be_checked(project):
    project.write("script.py", "\nopen('imported', 'w')\ndef plain(x: A): return x")
    project.write("notes.txt", "")
    (project.folder / "empty").mkdir()
    project.write("other/broken.py", f"{DOUBLE}1 / 0")
    project.write("other/fine.py", DOUBLE)
    for arguments, code, words in [
        (["absent"], 2, "absent: no such file or folder"),
        (["notes.txt"], 2, "notes.txt is not a Python file"),
        (["empty"], 0, "nothing to check in empty: no Python file"),
        (["script.py"], 0, "nothing to check in script.py: no function has a contract"),
        (["other/broken.py"], 2, "no file could be imported"),
        (["other"], 0, "importing 2 files"),
        (["other", "--strict"], 1, "importing 2 files"),
    ]:
        actual, _, err = project.run("check", *arguments)
        assert (actual, words in err) == (code, True), arguments
    assert project.check("script.py") == {}
    assert not (project.folder / "imported").exists()


def test_files_are_found_and_imported_as_their_project_would(project):
    project.write("src/pkg/__init__.py", "", header="")
    project.write("src/pkg/kinds.py", '\nRow = Float[A, "n"]\neven = sg.shapes(x="2*n")')
    project.write("src/pkg/space/a.py", "\ndef a(x: 'Row'): return x", "from ..kinds import *")
    project.write("src/pkg/b.py", "\n@k.even\ndef b(x): return x[1]", "import pkg.kinds as k")
    for folder in ("one", "two"):
        project.write(f"{folder}/helper.py", f"\n{folder} = 1")
        project.write(
            f"{folder}/model.py",
            DOUBLE.replace("double", f"in_{folder}").replace("2", "helper." + folder)
            + "import helper",
        )
    project.write("one/random.py", DOUBLE)
    project.write(".venv/x.py", PAIRS)
    project.write("build/x.py", PAIRS)
    assert project.statuses() == dict.fromkeys(("a", "b", "in_one", "in_two", "double"), "valid")


def test_settings(project):
    project.write("lib/ops.py", '\ndef head(x: Float[A, "*b"], pick): return x[pick]')
    project.write("lib/old/ops.py", PAIRS)
    project.write("other.py", PAIRS)
    table = '[tool.shapeguard]\npaths = ["lib"]\nexclude = ["lib/old"]\n'
    project.write("pyproject.toml", table + 'values.head.pick = "math.floor(0.5)"', header="")
    assert "0 axes in *b" in project.check()["head"]["message"]
    project.write("pyproject.toml", table + "ranks = [1, 3]\nvalues.pick = 0", header="")
    assert project.statuses() == {"head": "valid"}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("timout = 3", "has no 'timout'"),
        ("timeout = 0", "timeout must be a number of seconds"),
        ('exclude = "a"', "exclude must be a list"),
        ("ranks = [99]", "ranks must be"),
        ('values.k = "1 +"', "values.k is not a Python expression"),
        ("jobs =", "line 2"),
    ],
)
def test_bad_settings(project, line, words):
    project.write("pyproject.toml", f"[tool.shapeguard]\n{line}\n", header="")
    code, _, err = project.run("check")
    assert (code, "pyproject.toml" in err, words in err) == (2, True, True)


def test_a_comment_silences_one_finding(project):
    project.write(
        "ops.py",
        """
        def two(x: Float[A, "n"]):
            y = x.reshape(
                -1, 2  # shapeguard: ignore
            )
            return y[1]
        def one(x: Float[A, "n"]):
            return x[1]  # noqa  # shapeguard: ignore
        def whole(x: Float[A, "n"]) -> Float[A, "2"]:  # shapeguard: ignore
            return x
        def text(x: Float[A, "n"]):
            return x[len("# shapeguard: ignore")]
        # shapeguard: ignor
        def typo(x: Float[A, "n"]):
            return x
        """,
    )
    found = project.check()
    assert {
        name: (each["line"], each["status"], each["silenced"]) for name, each in found.items()
    } == {
        "two": (6, "invalid", False),
        "one": (8, "skipped", True),
        "whole": (9, "skipped", True),
        "text": (12, "invalid", False),
        "typo": (14, "skipped", False),
    }
    assert found["two"]["counterexample"] == {"n": 2}
    assert "the comment on line 13 has 'ignor'" in found["typo"]["message"]


def test_files_as_editors_save_them(project):
    source = (
        '\n# shapeguard: with mark="é"\ndef f(x: Float[A, "n"], mark):\n    return x[ord(mark)]\n'
    )
    file = project.write(
        "ops.py", source, header="from numpy import ndarray as A; from jaxtyping import Float"
    )
    text = "#\n" + file.read_text(encoding="utf-8")
    forms = {
        "clean": text.encode(),
        "crlf": text.replace("\n", "\r\n").encode(),
        "bom": codecs.BOM_UTF8 + text.encode(),
        "tabs": text.replace("    ", "\t").encode(),
        "latin": f"# coding: latin-1{text[1:]}".encode("latin-1"),
    }
    file.unlink()
    for name, data in forms.items():
        (project.folder / f"{name}.py").write_bytes(data)
    lines = [line for line in project.run("check")[1].splitlines() if ".py:" in line]
    finding = "5: f is invalid at n=1; it works exactly when n >= 234"
    assert lines == [f"{name}.py:{finding}" for name in sorted(forms)]
