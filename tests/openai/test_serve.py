"""`serve --openai-port`, as a user runs it."""

from concurrent.futures import ThreadPoolExecutor

import openai

from tests.support.commands import serving, wait_until
from tests.support.traffic import BRIDGE

MESSAGES = [{"role": "user", "content": "When did it open?"}]


def test_serve_answers_on_its_port_and_loses_no_request_when_it_stops(repository):
    answers = []

    def ask_until_refused(url):
        with openai.OpenAI(base_url=url, api_key="unused", max_retries=0) as api:
            while True:
                try:
                    reply = api.chat.completions.create(
                        model="rag_pipeline", messages=MESSAGES, extra_body={"documents": [BRIDGE]}
                    )
                except openai.APIError as error:
                    return error
                answers.append(reply.choices[0].message.content)

    with ThreadPoolExecutor(3) as pool, serving(repository, "--openai-port", "0") as running:
        url = running.wait_for(r"OpenAI's routes: (http://127\.0\.0\.1:\S+)")[1]
        endings = [pool.submit(ask_until_refused, url) for _ in range(3)]
        wait_until(lambda: len(answers) > 10)
        running.process.terminate()
        assert running.exit_status() == 0
    assert set(answers) == {"July 2000"}
    for error in (ending.result() for ending in endings):  # each in a way that is safe to retry
        assert getattr(error, "status_code", 0) == 503 or "refused" in str(error.__cause__)
