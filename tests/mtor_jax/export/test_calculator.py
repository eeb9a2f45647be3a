"""The calculator in headless Chromium, offline, against `predict`."""

import html
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import ordinal_jax as oj
from ordinal_jax.errors import InputError

pytestmark = pytest.mark.slow

SITE = "<i>site</i>"
MODELS = ["ensemble", "thresholds", "formula", "clusters", "cloglog", "loglog", "cauchit"]
TYPE_ROWS = """rows => rows.map(row => {
  for (const label of document.querySelectorAll("label")) {
    const text = row[label.textContent], options = [...label.control.options ?? []];
    label.control.value = options.length ? options.find(one => one.text === text)?.value ?? "" : text;
  }
  document.forms[0].dispatchEvent(new Event("input"));
  const text = id => document.getElementById(id)?.textContent;
  const probabilities = [...document.querySelectorAll("data")].map(one => Number(one.value));
  return [probabilities, text("grade"), text("interval"), text("remarks")];
})"""


@pytest.fixture
def made(fitted, tmp_path):
    """`made(name)` gives that model and its page's file."""

    def make(name):
        fitted(name).export(tmp_path / "calculator.html")
        return fitted(name), tmp_path / "calculator.html"

    return make


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a page on a phone, and afterwards checks that it logged nothing and asked for nothing."""
    page, faults = browser.new_page(offline=True, viewport={"width": 360, "height": 740}), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith("file:") or faults.append(request.url))
    yield lambda path: page.goto(path.as_uri()) and page
    page.close()
    assert not faults


@pytest.mark.parametrize("name", MODELS)
def test_the_page_answers_as_predict_does(made, visit, new_patients, name):
    (model, path), frame = made(name), new_patients
    expected = model.predict(frame)
    rows = frame.astype(str).fillna("").to_dict("records")
    probabilities, grades, intervals, remarks = zip(*visit(path).evaluate(TYPE_ROWS, rows), strict=True)
    np.testing.assert_allclose(probabilities, expected.filter(regex="^p_"), rtol=0, atol=1e-6)
    assert list(grades) == expected["prediction"].tolist()
    ends = zip(expected["lower"], expected["upper"], strict=True)
    assert [text or "" for text in intervals] == [" to ".join(dict.fromkeys(pair)) for pair in ends]
    if name == "ensemble":
        assert ["Refer" in text for text in remarks] == expected["refer"].tolist()
        assert expected["refer"].any()


def as_python(markup):
    """A printed formula, over `cell` with the gaps filled and the set `empty`."""

    def named(text):
        return repr(html.unescape(text))

    markup = re.sub(r"<var>([^<]*)</var> is empty", lambda name: f"{named(name[1])} in empty", markup)
    markup = re.sub(r"<var>([^<]*)</var>", lambda name: f"cell.get({named(name[1])})", markup)
    markup = re.sub(r"</?div>|\n", " ", markup)
    parts = re.split(r"<q>([^<]*)</q>", markup)
    signs = {"−": "-", "×": "*", "³": "**3", "^": "**", "[": "(", "]": ")", " is ": " == "}
    for old, new in signs.items():
        parts[::2] = [part.replace(old, new) for part in parts[::2]]
    parts[1::2], parts[::2] = map(named, parts[1::2]), map(html.unescape, parts[::2])
    return "".join(parts).strip()


def recomputed(page, row, task):
    """The probabilities from nothing but the printed text."""
    names = {"exp": np.exp, "log": np.log, "sqrt": np.sqrt, "arctan": np.arctan, "π": np.pi}
    names |= {"Φ": scipy.stats.norm.cdf, "empty": {name for name, value in row.items() if pd.isna(value)}}
    link = re.search(r'id="link">F\(x\) = ([^<,]*)', page)[1]
    names["F"], members = eval(f"lambda x: {as_python(link)}", names), []
    for member in page.split('<div class="member">')[1:]:
        fills = re.findall(r"<span><var>([^<]*)</var> as (.*?)</span>", member)
        cell = {html.unescape(name): eval(as_python(fill)) for name, fill in fills}
        names["cell"] = cell | {name: value for name, value in row.items() if not pd.isna(value)}
        blocks = dict(re.findall(r"<summary>(.*?)</summary>(.*?)</details>", member, re.S))
        block = blocks.get("All patients") or blocks[html.escape(task)]
        names["score"] = eval(
            as_python(re.search(r"score =(.*?)\n</div>\n<div class", block, re.S)[1]), names
        )
        names["u"], weights = np.zeros(1), np.ones(1)
        if spread := re.search(r'"spread">([^<]*)', block):
            points, weights = np.polynomial.hermite_e.hermegauss(60)
            own = re.search(rf"u = (\S+) if <var>centre</var> is <q>{row['centre']}</q>", block)
            names["u"] = 0 * points + eval(as_python(own[1])) if own else eval(as_python(spread[1])) * points
        lines = re.findall(r'cut">P\(.*?\) = (.*?)</div>', block)
        after = [np.average(eval(as_python(line), names) + 0 * weights, weights=weights) for line in lines]
        members.append(-np.diff(np.minimum.accumulate([1, *after, 0])))
    found = np.mean(members, 0)
    if lines := re.findall(r'calibration"><q>.*?</q>: (.*?)</div>', page):
        found = np.array(
            [eval(as_python(line), names | {"p": p}) for line, p in zip(lines, found, strict=True)]
        )
    return found / found.sum()


@pytest.mark.parametrize("name", MODELS)
def test_the_printed_equation_gives_the_probabilities(made, new_patients, name):
    (model, path), frame = made(name), new_patients[:30]
    expected, page = model.predict(frame), path.read_text("utf-8")
    frame["crp"] = frame["crp"].replace({">50": "50", "n.d.": "2"}).astype(float)
    frame["drinks"], frame["code"] = frame["drinks"].replace({88: 0, 99: np.nan}), frame["code"].astype(str)
    rows = zip(frame.to_dict("records"), expected["task"], strict=True)
    found = [recomputed(page, row, task) for row, task in rows]
    np.testing.assert_allclose(found, expected.filter(regex="^p_"), rtol=0, atol=5e-6)


@pytest.mark.parametrize(
    ("column", "typed", "said"),
    [
        ("age", "", "Left empty: counts as 5"),
        ("dose", "", "and the gap has its own weight"),
        ("age", "61,5", "Read as 61.5"),
        ("age", "90", "Above the training range"),
        ("age", "15", "Below the training range"),
        ("age", "615", "Far outside the training range"),
        ("drinks", "88", "Read as 0"),
        ("crp", "> 50", "Read as 50"),
        ("dose", "1,250", "could be 1.250 or 1250"),
        ("age", "61 years", "Type a number"),
        ("age", ">61", "Type a number"),
        ("age", "1e99", "Type a number"),
    ],
)
def test_a_field_says_how_it_was_read(made, visit, column, typed, said):
    page = visit(made("formula")[1])
    page.get_by_label("prediction").fill("1")
    (field := page.get_by_label(column, exact=True)).fill(typed)
    notes = field.get_attribute("aria-describedby").split()
    assert said in " ".join(page.locator(f"#{name}").inner_text() for name in notes)
    refused = said.startswith(("Type", "could"))
    assert page.locator("#answer").is_hidden() == refused
    assert field.get_attribute("aria-invalid") == json.dumps(refused)


def test_the_keyboard_alone_serves_and_the_result_is_announced(made, visit):
    model, path = made("cloglog")
    page = visit(path)
    for keys in ("70,5", "1700002500", "m"):
        page.keyboard.press("Tab")
        page.keyboard.type(keys)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.id") == "result" and page.url == path.as_uri()
    grade = model.predict(pd.DataFrame({"age": [70.5], "stamp": [1700002500], "sex": "m"}))["prediction"][0]
    page.get_by_role("status").filter(has_text=f"Grade: {grade} (").wait_for()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    page.get_by_role("status").filter(has_text="Nothing is entered").wait_for()
    assert page.evaluate("document.activeElement.labels[0].textContent") == "age"


def test_names_stay_text_on_a_page_that_fits_a_phone_and_has_no_network(made, visit, clinic):
    model, path = made("formula")
    page = visit(path)
    levels = page.get_by_label(SITE).locator("option").all_inner_texts()
    assert set(levels) == {*clinic(500, 0)[SITE].dropna(), "(not known)", "(none of these)"}
    assert page.get_by_role("rowheader").all_inner_texts() == list(model.classes)
    assert page.locator("b, label i, var i").count() == 0 and page.locator("script").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    policy = page.locator("meta[http-equiv=Content-Security-Policy]").get_attribute("content")
    assert policy.startswith("default-src 'none';") and "unsafe" not in policy


def test_the_page_holds_no_extreme_and_no_rare_name(clinic, reading, visit, tmp_path):
    frame = clinic(500, 0)
    frame.loc[0, "age"], frame.loc[1:3, SITE], frame.loc[4:7, "sex"] = 107.3, "Antarctica", "intersex"
    model = oj.fit(frame, **reading, method="polr", features=f"age,{SITE}", task="sex", by_cut="age").model
    model.export(tmp_path / "c.html")
    assert not re.search(r"107\.[23]|Antarctica|intersex", (tmp_path / "c.html").read_text("utf-8"))
    rows = frame[8:40].astype(str).fillna("").to_dict("records")
    found = [row[0] for row in visit(tmp_path / "c.html").evaluate(TYPE_ROWS, rows)]
    np.testing.assert_allclose(found, model.predict(frame[8:40]).filter(regex="^p_"), rtol=0, atol=1e-6)


def test_another_method_is_refused_by_name(fitted, tmp_path):
    with pytest.raises(InputError, match="from dmtor"):
        fitted("network").export(tmp_path / "calculator.html")
    assert not list(tmp_path.iterdir())
