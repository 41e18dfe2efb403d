import contextlib
import json
import queue

from rag_pipeline.triton.mailboxes import Mailboxes


def test_news_merges_until_it_is_fetched_and_then_nothing_is_held():
    replies = queue.Queue()
    with contextlib.closing(Mailboxes()) as mailboxes:
        mailboxes.post("owner", "1", {"pieces": [(0, "a")], "unfinished": "o"})
        mailboxes.post("owner", "1", {"pieces": [(1, "b")]})
        mailboxes.poll("owner", replies.put)
        assert json.loads(replies.get(timeout=60)) == {
            "news": {"1": {"pieces": [[0, "a"], [1, "b"]], "unfinished": "o"}},
            "open": ["1"],
        }
        mailboxes.poll("owner", replies.put)
        mailboxes.post("owner", "1", {"finished": "d"}, is_last=True)
        assert json.loads(replies.get(timeout=60)) == {
            "news": {"1": {"pieces": [], "finished": "d"}},
            "open": [],
        }
    assert not mailboxes._boxes
