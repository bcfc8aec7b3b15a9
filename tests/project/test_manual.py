import doctest
import re
import shlex
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs" / "check.md").read_text(encoding="utf-8")


def test_the_commands_print_what_is_shown(project):
    for source, name in re.findall(r"^```py\n(# (\S+)\n.*?)^```", PAGE, re.S | re.M):
        project.write(name, source, header="")
    sessions = re.findall(r"^```console\n\$ shapeguard (.*?)\n(.*?)^```", PAGE, re.S | re.M)
    assert sessions
    for command, shown in sessions:
        _, out, err = project.run(*shlex.split(command))
        printed = out + err if command.startswith("show") else err + out
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed


def test_the_settings_are_taken(project):
    project.write("pyproject.toml", re.findall(r"^```toml\n(.*?)^```", PAGE, re.S | re.M)[0], "")
    assert project.run("check")[0] == 0
