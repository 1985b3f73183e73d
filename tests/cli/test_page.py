"""The page, in Chromium, with real keys and clicks."""

from collections.abc import Iterator

import pytest
from browser import Browser
from harness import Desk
from recording import shop

CPU = "#event=1"


@pytest.fixture(scope="module")
def browser(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Browser]:
    started = Browser(tmp_path_factory.mktemp("browser"))
    yield started
    started.close()


def show(desk: Desk, browser: Browser, profile: str | bytes, fragment: str = "") -> None:
    desk.skep("report", desk.write("profile", profile), "-o", "page.html")
    browser.open(desk.folder / "page.html", fragment)


def row(browser: Browser, number: int) -> list[str]:
    return browser.texts(f".box[style*='top: {18 * number}px']")


def test_the_table_counts_recursion_once_and_sorts(desk: Desk, browser: Browser) -> None:
    show(desk, browser, shop(), CPU)
    assert browser.texts("#rows tr")[:3] == [
        "70.0% 70.0% copy",
        "30.0% 30.0% render",
        "100.0% main",
    ]
    browser.click("th", "Total")
    assert browser.texts("#rows tr")[0] == "100.0% main"
    browser.click("th", "Total")
    assert browser.texts("#rows tr")[0] == "20.0% save"
    browser.press("s")
    assert browser.texts("#rows td:last-child") == ["copy", "main", "parse", "render", "save"]


def test_a_function_has_callers_callees_and_lines(desk: Desk, browser: Browser) -> None:
    desk.write("a.c", "void main() {\n parse();\n render();\n save();\n}\n")
    show(desk, browser, shop(), CPU)
    browser.press("t", "ArrowDown")
    assert browser.texts("#about h2, #about tr") == ["Callers", "50.0% parse", "20.0% save"]
    browser.press("ArrowLeft", "ArrowLeft")
    assert browser.texts("#about tr")[:3] == ["50.0% parse", "30.0% render", "20.0% save"]
    assert browser.texts(".source tr")[:3] == [
        "1 void main() {",
        "50.0% 2 parse();",
        "30.0% 3 render();",
    ]


def test_the_timeline_chooses_a_range_and_a_thread(desk: Desk, browser: Browser) -> None:
    show(desk, browser, shop(), CPU)
    browser.drag(browser.point("#heat", across=0.895), browser.point("#heat", across=0.695))
    assert browser.texts("#rows tr")[:2] == ["50.0% 50.0% copy", "50.0% 50.0% render"]
    browser.click("#names button", "disk 11")
    assert row(browser, 2) == ["save"]
    browser.press("0", "+", "[")
    assert row(browser, 2) == ["parse"]
    assert browser.texts("#shown") == ["Showing 50.0%, from 0.000 s to 5.000 s"]
    browser.press("e")
    assert "3.00 s" in browser.evaluate("document.querySelector('.box').title")
    browser.press("e")
    assert "3.00 MiB" in browser.evaluate("document.querySelector('.box').title")


def test_keys_move_zoom_focus_and_hide(desk: Desk, browser: Browser) -> None:
    show(desk, browser, shop(), CPU)
    browser.press("ArrowDown", "ArrowDown", "ArrowRight", "Enter")
    assert row(browser, 2) == ["render"] and browser.texts(".above") == ["all", "main"]
    browser.press("h")
    assert "30.0% 100.0% main" in browser.texts("#rows tr")
    browser.press("0", "/", *"^CO|zzz", "Enter", "n")
    assert browser.texts("#found") == ["70 samples match (70.0%)"]
    browser.press("f", "i")
    assert (row(browser, 1), row(browser, 2)) == (["copy"], ["parse", "save"])
    browser.press("0", "ArrowDown", "ArrowDown", "x")
    assert row(browser, 2) == ["render", "save"]
    browser.press("?")
    assert "i Invert" in browser.texts("dialog[open] tr")


def test_the_url_holds_the_view(desk: Desk, browser: Browser) -> None:
    show(desk, browser, shop(), CPU)
    background = "getComputedStyle(document.body).backgroundColor"
    light = browser.evaluate(background)
    browser.press("d", "i", "/", *"pa(", "Enter")
    browser.click(".box", "save")
    assert browser.texts(".box") == ["all", "copy", "save", "main"]
    before = browser.evaluate("document.body.innerText")
    browser.open(desk.folder / "page.html", browser.evaluate("location.hash"))
    assert browser.evaluate("document.body.innerText") == before
    assert browser.evaluate(background) != light
    browser.press("Escape")
    assert "parse" in browser.texts(".box")
    browser.evaluate("new Promise((go) => { addEventListener('popstate', go); history.back(); })")
    assert "parse" not in browser.texts(".box")
    junk = "#event=9&thread=x&zoom=7_-3_q&at=-1_NaN&fn=-2&from=z&sort=?&hide=(&q=["
    browser.open(desk.folder / "page.html", junk)
    assert row(browser, 1) == ["main"]


def test_labels_keep_the_useful_end(desk: Desk, browser: Browser) -> None:
    names = {
        "org.example.billing.internal.Invoices.total": "Invoices.total",
        "github.com/some/project/http.(*Server).Serve": "(*Server).Serve",
        "std::_Hashtable<int, std::pair<int const, int>>::rehash(unsigned long)": "rehash(…)",
        "firewall.bpf.c:77: if (ip) {": "77: if (ip) {",
        "Symfony\\Component\\Kernel::handle": "Kernel::handle",
    }
    show(desk, browser, "".join(f"{name} 12\n" for name in names) + "rest 40\n")
    assert row(browser, 1) == ["rest", *names.values()]


def test_slivers_of_an_inverted_graph_are_gathered(desk: Desk, browser: Browser) -> None:
    lines = "".join(f"main;f{i} {100_000 // i}\n" for i in range(1, 2001))
    show(desk, browser, lines, "#inverted=1")
    *widest, rest = row(browser, 1)
    assert widest == ["f1", "f2", "f3", "f4", "f5", "f6", "f7"] and rest == "1993 more: 68.3%"
    assert row(browser, 2) == ["main"] * 7
    browser.click(".box", rest)
    assert row(browser, 2)[0] == "f8"


def test_a_deep_graph_is_drawn_as_it_is_scrolled(desk: Desk, browser: Browser) -> None:
    show(desk, browser, ";".join(f"f{i}" for i in range(300)) + " 1\n")
    assert len(browser.texts(".box")) < 100
    browser.press(*["ArrowDown"] * 70)
    assert "f69" in browser.texts(".box") and browser.texts("#detail")[0].startswith("f69:")
    show(desk, browser, "")
    assert browser.texts("#graph") == ["There is nothing to show."]
