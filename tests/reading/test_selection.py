"""How many windows the reranker scores, and when another one gets a look."""

from rag_generator.request import NOT_SCORED, Request

FILLER = "Barley lay fallow in the north field for the whole of that year. " * 10
CONTEXT = (f"Amina repaired the lighthouse. {FILLER}", *(f"Field {n}. {FILLER}" for n in range(9)))


def scored(scripted, question, scores):
    [answer] = scripted("Amina", scores=scores).answer([Request(question, CONTEXT)])
    return sum(score != NOT_SCORED for score in answer.passage_scores)


def test_a_clearly_good_window_ends_the_scoring(scripted):
    counts = [scored(scripted, "Who repaired the lighthouse?", {"amina": best}) for best in (9.0, 5.0, -9.0)]
    assert counts == [1, 4, 10]


def test_steps_and_a_not_get_every_window_scored(scripted):
    for question in ("How do I repair the lighthouse?", "Who has not repaired the lighthouse?"):
        assert scored(scripted, question, {"amina": 9.0}) == 10


def test_a_window_that_the_model_doubts_does_not_hide_the_next(scripted):
    service = scripted("unanswerable", "nobody", scores={"yearly": 9.0, "wren": 1.0})
    doubting, sure = service.engine.decode, scripted("Wren", scores={}).engine.decode
    wren = service.tokenizer.encode("Wren")[-1]
    service.engine.decode = lambda step: (sure if wren in step.encoded else doubting)(step)
    context = (f"The fund is audited yearly. {FILLER}", "Its accounts were examined by Wren.")
    *pieces, answer = service.stream(Request("Who audited the fund?", context))
    assert (pieces, answer.passages_read, answer.status) == (["Wren"], (1,), "ok")
