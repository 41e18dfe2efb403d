"""What the model wrote -> the answer that the question asks for, with its quotation."""

import pytest

from rag_generator.request import Request

PLANS = """| Plan | Price | Phone support | Region |
|---|---|---|---|
| Starter | $5 | No | Europe |
| Team | $12 | Yes | Europe |
| Business | $30 | Yes | Asia |
"""
ACCOUNTS = """| | 2019 | 2018 | 2017 |
|---|---|---|---|
| Rent | 10 | 11 | 12 |
| Wages | 20 | 21 | 22 |
| Total costs | 30 | 32 | 34 |
| Tax | 4 | 5 | 6 |
"""
BOX = "## Contents\n\nUnpack it. The box holds:\n\n- a router\n- a cable\n- a stand\n\nKeep the box."


def test_a_phrase_is_quoted_with_its_sentence_and_no_title_line(ask):
    sentence = "As Fig. 2 shows, the pier was built by Ada Roe."
    text = f"Harbour notes\n{sentence} " + "It is long. " * 20
    assert ask("Who built the pier?", text, written="Ada Roe", best="pier").quote == sentence


def test_a_source_counts_in_the_callers_markup(ask):
    text = "# Pier\n\nIt was built by [Ada Roe](https://example.org/roe) in **1868**\\. It is long."
    answer = ask("Who built the pier?", text, written="Ada Roe", best="built")
    assert text[slice(*answer.source[1:])] == answer.text_output == "Ada Roe"
    assert answer.quote == "It was built by [Ada Roe](https://example.org/roe) in **1868**\\."


def test_removing_a_citation_mark_keeps_the_source(ask):
    text = "The pier was built by Ada Roe [3] and her son."
    answer = ask("Who built the pier?", text, written="Ada Roe [3] and her son", best="pier")
    assert (answer.status, text[slice(*answer.source[1:])]) == ("ok", "Ada Roe [3] and her son")


@pytest.mark.parametrize("written", ["$12", "$12.", "Team in Price is $12."])
def test_a_cell_is_given_without_the_words_that_were_added(ask, written):
    answer = ask("What does Team cost?", PLANS, written=written, best="team")
    assert (answer.text_output, PLANS[slice(*answer.source[1:])]) == ("$12", "$12")
    assert answer.quote == "| Team | $12 | Yes | Europe |"


@pytest.mark.parametrize("text", ["Run:\n\n```sh\nfinch purge --all\n```", "Run `finch purge --all` now."])
def test_a_command_keeps_its_options(ask, text):
    answer = ask("Which command purges?", text, written="finch purge", best="run")
    assert answer.text_output == "finch purge --all"


def test_a_long_quotation_is_cut_only_by_the_callers_own_max_tokens(ask):
    link = "https://example.org/" + "/".join(f"x{n}q" for n in range(40))
    asked = ("What is the link?", f"The link is {link} for now.")
    assert ask(*asked, written=link, best="link").text_output == link
    assert ask(*asked, written=link, best="link", max_tokens=64).status == "truncated"


def test_a_links_target_can_be_the_answer(ask):
    text = "The [claim form](https://example.org/claims) is online."
    answer = ask("What is the link to the claim form?", text, written="online", best="claim")
    assert answer.text_output == text[slice(*answer.source[1:])] == "https://example.org/claims"


def test_a_verdict_is_yes_or_no_with_the_sentence_that_settles_it(ask):
    text = "The desk is open from nine. It is closed on public holidays."
    answer = ask("Is the desk open on public holidays?", text, written="No way", best="desk")
    assert (answer.answer_type, answer.text_output) == ("yes_no", "no")
    assert answer.quote == "It is closed on public holidays."


TICKS = "| Feature | Free | Pro |\n|---|---|---|\n| Backups | ✗ | ✔️ |\n| Export | ✔️ | ✔️ |\n"


@pytest.mark.parametrize(
    ("question", "table", "best", "written", "expected"),
    [
        ("Does the Starter plan have phone support?", PLANS, "starter", "yes", "no"),
        ("Is phone support included in Team?", PLANS, "team", "no", "yes"),
        ("Are backups available in Free?", TICKS, "backups", "yes", "no"),
        ("Does Pro offer backups?", TICKS, "backups", "no", "yes"),
        # The cell does not settle these, so the model's verdict stands.
        ("Is phone support missing from Starter?", PLANS, "starter", "yes", "yes"),
        ("Does Team have phone support on Sundays?", PLANS, "team", "no", "no"),
        ("Does Starter not have phone support?", PLANS, "starter", "yes", "yes"),
    ],
)
def test_a_cell_that_is_the_verdict_outweighs_the_model(ask, question, table, best, written, expected):
    answer = ask(question, table, written=written, best=best)
    assert (answer.answer_type, answer.text_output) == ("yes_no", expected)
    assert best in answer.quote.lower()


def test_a_bare_no_is_quoted_with_its_question(ask):
    text = "**Q: Can I buy leave?**\nA: Yes.\n\n**Q: Can I sell leave?**\nA: No."
    assert ask("Can I sell leave?", text, written="no", best="sell").quote == text.split("\n\n")[1]


@pytest.mark.parametrize("refusal", ["unanswerable", "Unanswerable"])
def test_the_barred_word_never_gets_through(scripted, refusal):
    [answer] = scripted(refusal, "Ada", scores={}).answer([Request("Who built it?", ("Ada built it.",))])
    assert answer.raw_output == "Ada"


def test_how_to_gets_every_step_though_a_quotation_cannot_hold_them(ask):
    steps = "".join(
        f"1. Turn valve number {n} a quarter turn to the **left**, and wait.\n" for n in range(50)
    )
    answer = ask(
        "How do I drain it?", f"# Drain\n\nTo drain it:\n\n{steps}\nDone.", written="Turn", best="drain"
    )
    lines = answer.text_output.split("\n")
    assert (answer.answer_type, len(lines), lines[0]) == ("passage", 51, "To drain it:")
    assert lines[-1] == "50. Turn valve number 49 a quarter turn to the left, and wait."


def test_steps_win_over_a_table_of_contents(scripted):
    context = ("- [Drain the pump](#drain)\n- [Fill it](#fill)", "1. Open the valve.\n2. Wait.")
    service = scripted("Open", scores={"drain": 9.0, "valve": 5.0})
    [answer] = service.answer([Request("How do I drain the pump?", context)])
    assert answer.text_output == context[1]


def test_why_gets_the_sentence_and_the_one_that_it_leans_on(ask):
    text = "It is old. The light blinks. This is because the line is down. Call us."
    answer = ask("Why does it blink?", text, written="the line is down", best="light")
    assert answer.text_output == answer.quote == "The light blinks. This is because the line is down."


@pytest.mark.parametrize(
    ("question", "table", "written", "best", "expected"),
    [
        ("What are the plans?", PLANS, "Team", "team", "Starter; Team; Business"),
        ("What plans does the firm sell?", PLANS, "$12", "team", "Starter; Team; Business"),
        ("Which plans have phone support?", PLANS, "Team", "team", "Team; Business"),
        ("Which plans do not have phone support?", PLANS, "Starter", "starter", "Starter"),
        ("Which plans are in Europe?", PLANS, "Team", "team", "Starter; Team"),
        (
            "What are the prices of Starter and Team?",
            PLANS,
            "$12",
            "team",
            "Starter: Price: $5\nTeam: Price: $12",
        ),
        ("What was the rent in 2018 and 2019?", ACCOUNTS, "11", "rent", "Rent: 2018: 11; 2019: 10"),
        ("What are the components of total costs?", ACCOUNTS, "Total costs", "total", "Rent; Wages"),
        ("In which years is the tax given?", ACCOUNTS, "2019", "tax", "2019; 2018; 2017"),
    ],
)
def test_a_list_from_a_table(ask, question, table, written, best, expected):
    answer = ask(question, table, written=written, best=best)
    assert (answer.answer_type, answer.status, answer.text_output) == ("list", "ok", expected)


@pytest.mark.parametrize(
    ("question", "table"),
    [
        ("Which plans cost more than $10?", PLANS),
        ("What are the plans?", PLANS + "".join(f"| Extra {n} | $1 | No | Asia |\n" for n in range(200))),
    ],
    ids=["a comparison", "too many rows"],
)
def test_a_list_that_may_be_partial_is_not_ok(ask, question, table):
    answer = ask(question, table, written="Team", best="team")
    assert (answer.status, answer.method) == ("fallback", "partial_list")


def test_a_lead_in_in_one_passage_finds_its_table_in_the_next(ask):
    context = ("The kinds of cost were as follows:", ACCOUNTS.rsplit("| Total", 1)[0])
    answer = ask("What are the kinds of cost?", *context, written="as follows", best="kinds")
    assert answer.text_output == "Rent; Wages"


@pytest.mark.parametrize("question", ["Which parts are in the box?", "What is in the box?"])
def test_one_item_stands_for_its_list(ask, question):
    answer = ask(question, BOX, written="a router", best="box")
    assert answer.text_output == "The box holds:\n- a router\n- a cable\n- a stand"


def test_a_part_of_an_enumeration_gets_its_sentence_and_a_whole_one_stands(ask):
    asked = ("Which ports does it call at?", "It is new. It calls at Oban, Wick and Bude.")
    assert ask(*asked, written="Oban", best="calls").text_output == "It calls at Oban, Wick and Bude."
    assert ask(*asked, written="Oban, Wick and Bude", best="calls").text_output == "Oban, Wick and Bude"


def test_an_answer_that_the_passages_lack_is_not_ok(ask):
    answer = ask("Who built the pier?", "The pier is long.", written="Ada Roe", best="pier")
    assert (answer.status, answer.method, answer.quote) == ("fallback", "unsupported", "The pier is long.")


def test_a_bare_question_is_refused_and_a_whole_prompt_is_answered(scripted):
    requests = [Request("Does it cover water damage?"), Request("It was built by Ada. Who built it?")]
    refused, answered = scripted("Ada", scores={}).answer(requests)
    assert (refused.status, refused.method) == ("no_answer", "no_passages")
    assert (answered.status, answered.text_output) == ("ok", "Ada")
