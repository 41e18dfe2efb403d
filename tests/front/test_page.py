"""The question page in Chromium, and /v1 beside it, before a real model with an index."""

import contextlib
import shutil

import httpx
import openai
import pytest

from rag_pipeline.front.access import Access
from rag_pipeline.launcher import Server
from tests.support.fronts import fronted
from tests.support.pages import WIDTHS, chromium, faults_at
from tests.support.rollouts import index_into

KEY = "a-long-secret"
MARKUP = "<img src=x onerror=alert(1)>"
DOCUMENTS = {
    "viaduct.md": "# The Ashby viaduct\n\nThe Ashby viaduct was designed by Colm Reade. It opened in 1871.\n",
    "tunnel.md": "# The Lorne tunnel\n\nThe Lorne tunnel was designed by Petra Vance. It opened in 1926.\n",
    "handbook.md": """# Staff handbook

## Travel

| City | Hotel limit | Meal allowance |
|---|---|---|
| Lisbon | 140 euros | 45 euros |
| Oslo | 210 euros | 70 euros |
| Warsaw | 110 euros | 35 euros |

## Resetting your password

To reset your password:

1. Open the sign-in page.
2. Choose **Forgot password**.
3. Follow the link in the email within one hour.
""",
    f"{MARKUP}.md": f"# Lighthouse\n\nThe Skerry lighthouse `{MARKUP}` was built in 1904.\n",
}


@pytest.fixture(scope="module")
def indexed(grounded_repository, tmp_path_factory):
    copy = shutil.copytree(grounded_repository, tmp_path_factory.mktemp("page") / "models")
    index_into(copy, DOCUMENTS)
    with Server(copy) as server, fronted(server) as front:
        front.triton = server
        yield front


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@contextlib.contextmanager
def opened(browser, front):
    """A tab that fails its test if a script breaks, or if anything is fetched from elsewhere."""
    faults = []
    with browser.new_page() as tab:
        tab.set_default_timeout(120_000)
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        tab.on(
            "request", lambda request: request.url.startswith(f"{front.url}/") or faults.append(request.url)
        )
        tab.goto(front.url)
        yield tab
    assert faults == []


@pytest.fixture
def tab(browser, indexed):
    with opened(browser, indexed) as page:
        yield page


def ask(tab, question):
    """By keyboard alone. Returns the new answer's card."""
    count = tab.locator("article").count()
    tab.locator("#question:focus").wait_for()
    tab.keyboard.type(question)
    tab.keyboard.press("Enter")
    tab.locator("article").nth(count).wait_for()
    return tab.locator("article").first


def test_an_answer_is_marked_in_its_quotation_with_its_place_and_a_follow_up_leans_on_it(tab):
    card = ask(tab, "Who designed the Ashby viaduct?")
    assert (
        card.locator(".answer").inner_text() == card.locator("blockquote mark").inner_text() == "Colm Reade"
    )
    assert card.locator("blockquote").inner_text() == "The Ashby viaduct was designed by Colm Reade."
    assert card.locator("figcaption").inner_text() == 'viaduct.md, line 3, under "The Ashby viaduct"'
    assert card.locator(".sureness").inner_text().endswith("% likely to be right")
    assert "4 documents" in tab.locator("#about").inner_text() and tab.locator("#passage").is_hidden()

    card = ask(tab, "When did it open?")
    assert card.locator(".answer").inner_text() == "1871"
    assert "Read as: When did the Ashby viaduct open?" in card.inner_text()
    tab.get_by_role("button", name="Start a new conversation").press("Enter")
    assert "Ashby viaduct open" not in ask(tab, "When did it open?").inner_text()
    assert tab.locator("article").count() == 1


def test_steps_tables_and_refusals_read_well_on_a_laptop_and_a_phone(tab):
    refusal = ask(tab, "How much did the Lorne tunnel cost?")
    assert "under the threshold" in refusal.locator(".refusal").inner_text()
    assert "tunnel.md" in refusal.locator("figcaption").first.inner_text()
    assert refusal.locator("mark, .answer").count() == 0 and refusal.locator("figure:visible").count() == 1
    for key in ("Tab", "Tab", "Tab", "Enter"):  # past Ask and Start a new conversation
        tab.keyboard.press(key)
    assert refusal.locator("figure:visible").count() == 3
    tab.locator("#question").focus()

    steps = ask(tab, "How do I reset my password?").locator("ol > li")
    assert steps.all_inner_texts()[:2] == ["Open the sign-in page.", "Choose Forgot password."]
    table = ask(tab, "What is the hotel limit in Oslo?").locator("table")
    assert table.locator("th").all_inner_texts() == ["City", "Hotel limit", "Meal allowance"]
    assert table.locator("td").all_inner_texts() == ["Oslo", "210 euros", "70 euros"]
    assert "210" in table.locator("mark").inner_text()
    assert [fault for width in WIDTHS for fault in faults_at(tab, width, "question-page")] == []


def test_documents_names_and_questions_stay_text(tab):
    card = ask(tab, f"When was the Skerry lighthouse built? {MARKUP}")
    assert all(MARKUP in card.locator(part).first.inner_text() for part in ("h2", "blockquote", "cite"))
    assert tab.locator("img, a, article script").count() == 0


def test_it_asks_for_the_key_and_says_when_the_server_is_gone(browser, indexed):
    with contextlib.ExitStack() as serving:
        front = serving.enter_context(fronted(indexed.triton, access=Access(KEY)))
        with opened(browser, front) as tab:
            key = tab.get_by_label("This server needs its key")
            key.fill("another")
            key.press("Enter")
            tab.get_by_text("That key is wrong.").wait_for()
            assert tab.locator("#question").is_hidden() and faults_at(tab, min(WIDTHS), "key") == []
            key.fill(KEY)
            key.press("Enter")
            assert ask(tab, "Who designed the Lorne tunnel?").locator(".answer").inner_text() == "Petra Vance"
            serving.close()
            tab.keyboard.type("Why?")
            tab.keyboard.press("Enter")
            tab.get_by_text("The server cannot be reached").wait_for()
            assert tab.locator("#question").input_value() == "Why?" and KEY not in tab.url


def test_with_no_index_one_pastes_a_passage(browser, server):
    with fronted(server) as front, opened(browser, front) as tab:
        tab.locator("#passage:focus").wait_for()
        tab.keyboard.insert_text("The bridge opened in 1932. It is blue.")
        tab.keyboard.press("Tab")
        card = ask(tab, "When did the bridge open?")
        assert card.locator("mark").inner_text() == "1932" and card.locator("figcaption").count() == 0
        assert "not calibrated" in card.locator(".sureness").inner_text()
        assert faults_at(tab, min(WIDTHS), "pasting") == []


@pytest.mark.parametrize("stream", [False, True])
def test_the_openai_routes_answer_from_the_index(indexed, stream):
    messages = [
        {"role": "system", "content": "You are a helpful assistant."},
        {"role": "user", "content": "Who designed the Lorne tunnel?"},
    ]
    with openai.OpenAI(base_url=f"{indexed.url}/v1", api_key="unused") as api:
        reply = api.chat.completions.create(model="rag_pipeline", messages=messages, stream=stream)
        choices = [chunk.choices[0] for chunk in reply] if stream else reply.choices
    assert "".join((one.delta if stream else one.message).content or "" for one in choices) == "Petra Vance"
    assert (choices[-1].rag["document"], choices[-1].conversation["source_in"]) == ("tunnel.md", "retrieved")
    assert choices[-1].conversation["messages_unread"] == [0]


def test_a_withheld_answers_text_gives_both_figures(indexed):
    body = {"model": "rag_pipeline", "prompt": "Who designed the Lorne tunnel?", "min_confidence": 1}
    (choice,) = httpx.post(f"{indexed.url}/v1/completions", json=body, timeout=120).json()["choices"]
    assert (
        f"is {int(100 * choice['rag']['confidence'])}% likely to be right, under the threshold of 100% ("
        in choice["text"]
    )
