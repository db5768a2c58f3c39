import itertools

import pandas as pd
import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait

from gputree import export_html
from tests.export.browser import start_browser
from tests.export.models import HOSTILE, balanced, classifier, fitted


class Page:
    def __init__(self, browser, path):
        self.browser, self._path = browser, path

    def open(self, source):
        self._path.write_text(source, encoding="utf-8")
        self.browser.get(self._path.as_uri())

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def each(self, selector, expression="e.textContent"):
        script = f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})"
        return self.browser.execute_script(script, selector)

    def scroll_to_end(self, node):
        self.browser.execute_script("document.getElementById('view').scrollTo(1e9, 1e9)")
        self.wait_for(node)

    def wait_for(self, node):
        WebDriverWait(self.browser, 60, 0.05).until(lambda _: self.each(f"#node-{node}"))


@pytest.fixture(scope="module")
def browser():
    with start_browser() as driver:
        yield driver


@pytest.fixture
def page(browser, tmp_path):
    yield Page(browser, tmp_path / "tree.html")
    # Script errors land here, and so does any attempt to fetch something.
    assert browser.get_log("browser") == []


def test_folding_and_unfolding(page):
    page.open(export_html(fitted("iris")[0]))
    assert page.find("#summary").text == "150 rows · 9 leaves · depth 5"
    page.find("#node-0 .toggle").click()
    assert page.each(".card .title") == ["All rows"]
    page.find("#node-0").click()
    assert page.each("#node-1 .line > *") == ["setosa (100%)", "50 rows"]
    page.find("#fewer").click()
    before = len(page.each(".card"))
    page.find("#more").click()
    assert len(page.each(".card")) > before


def test_the_keyboard_reaches_a_leaf_and_the_panel_gives_its_path(page):
    page.open(export_html(classifier(pd.DataFrame({"x": [0.1, 0.2, 0.2, 0.2, 0.2]}), list("abbbc"))))
    page.find("#view").send_keys(Keys.ARROW_RIGHT, Keys.ARROW_DOWN)
    assert page.find("#node-2 .title").text == "x > ~0.15 or missing"
    assert page.each("#path li") == ["x > 0.15000000000000002 or missing"]
    assert page.each("#shares .line > *") == ["b", "75%", "c", "25%"]
    assert page.find("#facts").text == "4 rows (80%)\ngini 0.375"


def test_importances_lead_to_their_splits(page):
    model, table = fitted("mixed")
    page.open(export_html(model))
    order = (-model.feature_importances_).argsort()
    assert page.each("#importances .line > :first-child") == list(table.columns[order])
    page.find("#importances button:last-child").click()
    marked = page.each(".marked .title")
    assert marked and all(title.startswith(table.columns[order[-1]]) for title in marked)


@pytest.mark.parametrize("name", ["regression", "outputs", "means", "wide", "one leaf"])
def test_cards_do_not_overlap(page, name):
    page.open(export_html(fitted(name)[0]))
    page.find("#all").click()
    boxes = page.each(".card", "e.getBoundingClientRect().toJSON()")
    assert boxes
    for a, b in itertools.combinations(boxes, 2):
        assert a["left"] != b["left"] or abs(a["top"] - b["top"]) > a["height"]


def test_a_long_title_does_not_hide_the_side_of_missing_values(page):
    table = pd.DataFrame(
        {"THE NAME OF THE HOME TOWN": ["WEST BROMWICH ON THE WOLD", "WOLVERHAMPTON", "X", None]}
    )
    page.open(export_html(classifier(table, [0, 0, 1, 0])))
    seen = """((box) => [box.top + 1, box.bottom - 1].every(
        (y) => document.elementFromPoint(box.right - 1, y) === e))(e.getBoundingClientRect())"""
    assert page.each(".title .note", seen) == [True]
    assert all(
        page.each(".card", "e.lastChild.getBoundingClientRect().bottom < e.getBoundingClientRect().bottom")
    )


def test_names_stay_text(page):
    title = "</title>" + HOSTILE[1]
    page.open(export_html(fitted("hostile")[0], title=title))
    assert page.browser.title == page.find("h1").text == title
    shown = {text.replace("\n", "\\n") for text in HOSTILE}
    assert set(page.each("#shares .line > :first-child")) == shown
    assert set(page.each("#importances .line > :first-child")) == shown
    assert page.each("script, img", "e.localName") == ["script", "script"]


def test_over_100_000_nodes(page):
    model = balanced(16)
    page.open(export_html(model))
    page.find("#all").click()
    last = model.tree_.node_count - 1
    page.scroll_to_end(last)
    page.find(f"#node-{last}").click()
    assert (last, page.find("#outcome").text, len(page.each("#path li"))) == (131_070, "mean 65535", 16)
    assert len(page.each("*", "0")) < 2000


def test_depth_2999(page):
    page.open(export_html(fitted("deep")[0]))
    page.find("#all").click()
    page.scroll_to_end(5998)
    page.find("#node-5998").click()
    assert len(page.each("#path li")) == 2999


def test_a_notebook_shows_the_largest_splits_in_a_frame(page):
    frame = balanced(16)._repr_mimebundle_()["text/html"]
    assert len(frame) < 500_000
    page.open(frame * 2)
    page.browser.switch_to.frame(1)
    assert page.find("#summary").text.endswith("the largest 1,999 of 131,071 nodes are on this page")
    page.wait_for(2)  # the frame may get its size after it has loaded
    assert page.each("#node-2 .title") == ["feature_0 > 32767.5 or missing"]
