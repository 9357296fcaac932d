"""The manual's code runs, its links lead somewhere, and the examples show what they say."""

import itertools
import re
import runpy
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from commands import succeeds

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
GUIDE = ROOT / "docs" / "questionnaire.md"  # its Python reads what its commands wrote
TIME = ROOT / "docs" / "time.md"  # its commands read what its Python wrote
NO_TROUBLE = "error::RuntimeWarning", "error::sklearn.exceptions.ConvergenceWarning"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def shown_by(page):
    """Runs a page's Python. Each `print` must show finite values, and each file must be written."""
    code, printed = "\n".join(blocks(page, "python")), []
    found = {"print": lambda *values: printed.append([str(value) for value in values])}
    exec(code, found)
    written = re.findall(r'(?:save|savefig|to_csv)\("(.+?)"', code)
    assert printed or written
    assert len(printed) >= code.count("print(") and all(Path(name).stat().st_size for name in written)
    for text in itertools.chain(*printed):
        assert text.strip() and not re.search(r"\b(nan|inf|none|empty)\b|\[\]", text, re.IGNORECASE), text
    return found


def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") and page not in (GUIDE, TIME)],
    ids=lambda p: p.name,
)
@pytest.mark.filterwarnings(*NO_TROUBLE)
def test_a_page_of_python_runs_and_shows_something(page, short_search, small_samples):
    shown_by(page)


def test_the_commands_run_as_printed(short_search, small_ensemble):
    (script,) = blocks(ROOT / "docs" / "commands.md", "sh")
    for line in script.splitlines():
        assert succeeds(*shlex.split(line, comments=True)[1:]).out


@pytest.mark.filterwarnings(*NO_TROUBLE)
def test_the_guide_to_time_finds_what_it_says_and_its_commands_run(short_search, small_ensemble):
    found = shown_by(TIME)
    worst = found["episodes"].loc[found["worst"]]
    assert worst["first_column"] == "pressure" and worst["start"] in set(found["log"].loc[1120:1123, "stamp"])
    for line in blocks(TIME, "sh")[0].splitlines():
        assert succeeds(*shlex.split(line)[1:], "--jobs", 1).out


def test_the_guide_to_a_running_monitor_runs_with_its_crontab_line():
    page = ROOT / "docs" / "monitoring.md"
    exec(blocks(page, "python")[-1], {})
    for line in blocks(page, "sh")[0].splitlines():
        assert "Wrote" in succeeds(*shlex.split(line)[1:]).out
    words = shlex.split(blocks(page, "text")[0].split(" nlfa ")[1].split(">")[0])
    words = [each for word in words for each in (sorted(Path().glob(word)) if "*" in word else [word])]
    assert "no new rows" in succeeds(*words).out


def test_the_guide_to_a_questionnaire_runs_and_gives_its_table():
    printed, found = "", {}
    for line in "".join(blocks(GUIDE, "sh")).splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "python":
            truth = runpy.run_path(str(ROOT / arguments[0]))
        else:
            printed += succeeds(*arguments, "--jobs", 1).out
    exec("\n".join(blocks(GUIDE, "python")), found)
    assert "Found 3 factors" in printed and "also suggests 3." in printed and Path("table1.xlsx").exists()
    assert len(re.findall(r"^  3 .*least.*least", printed, re.MULTILINE)) == 1

    def parts(cells):
        """The words, with a mark for each number, and the numbers."""
        text = "|".join(cell.strip() for cell in cells)
        return re.sub(r"-?\d\.\d+", "#", text), list(map(float, re.findall(r"-?\d\.\d+", text)))

    shown = GUIDE.read_text().split("| Item |")[1].split("\n\n")[0].splitlines()[2:]
    for line, (name, cells) in zip(shown, found["table"].iterrows(), strict=True):
        (words, numbers), (own_words, own) = parts(line.split("|")[1:-1]), parts([name, *cells])
        assert words == own_words and numbers == pytest.approx(own, abs=0.021)
    for item, (trait, loading) in truth["ITEMS"].items():
        sign = -1 if trait == 2 else 1
        assert found["items"].loc[item, found["traits"][trait]] == pytest.approx(sign * loading, abs=0.1)
    page = Path("paper/report.html").read_text("utf-8")
    assert re.search("differ most on Strain.*highest in “night”", page) and "No row stands out" in page
    assert all(line in printed for line in blocks(GUIDE, "text")[-1].splitlines()[-2:])
    night = found["confirmed"].group_factors_.loc[("Strain", "night"), ["mean", "mean_std_error"]]
    assert night.tolist() == pytest.approx([0.51, 0.07], abs=0.011) and Path("validation.xlsx").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert anchor.replace("-", " ") in re.findall(
                "^#+ (.*)", target.read_text().lower(), re.MULTILINE
            )


def test_the_factors_example():
    found = example("find_factors")
    assert found["model"].n_components_ == 2 and found["error"] < 0.06


def test_the_sources_example(capsys):
    example("separate_sources")
    ours, linear = np.array(re.findall(r"[01]\.\d*", capsys.readouterr().out), float).reshape(2, 3)
    assert ours.min() > 0.95 and ours.mean() > linear.mean()


def test_the_regression_example():
    found = example("pooled_regression")
    whole, doubt = found["whole"], found["pooled"]["std_error"]
    assert doubt > whole.stderr and abs(np.mean(found["slopes"]) - whole.slope) < 2 * doubt


def test_the_sensor_example(capsys):
    example("broken_sensor")
    name, count = capsys.readouterr().out.splitlines()[0].split()
    assert name == "sensor_3" and int(count) >= 45


def test_the_cluster_example(capsys, short_search, small_samples):
    example("cluster")
    assert capsys.readouterr().out.startswith("2 factors")
