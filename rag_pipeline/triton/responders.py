"""Where the outcome of one call to `rag_t5` goes: back to its caller, or into a stream's mailbox."""

from typing import Any

from rag_generator.decoding.generation import Generation
from rag_generator.decoding.job import Job
from rag_generator.errors import BadInputError
from rag_generator.service import OnText, Service
from rag_pipeline.triton import backend
from rag_pipeline.triton.mailboxes import Mailboxes, Update
from rag_pipeline.triton.outputs import generator_tensors

_WITH_LOGITS = frozenset({"input_ids", "output_ids", "input_tokens", "output_tokens", "logits"})
_ALWAYS = frozenset({"text_output", "logits_digest", "draft"})


class Responder:
    """A request that is answered late, exactly once."""

    def __init__(self, request: Any) -> None:
        self.on_text: OnText | None = None
        self.request_id: str = backend.request_id(request)
        self.parameters: str = request.parameters()
        self.wanted: list[str] = request.requested_output_names()
        self._sender = request.get_response_sender()

    def send(self, tensors: backend.Tensors) -> None:
        self._sender.send(backend.reply(tensors, self.wanted), backend.FINAL)

    def check_outputs(self, returns_logits: bool) -> None:
        # Triton lists every output for a caller that names none, so only a list of these alone is an error.
        if _ALWAYS.isdisjoint(self.wanted) and not (
            returns_logits and _WITH_LOGITS.intersection(self.wanted)
        ):
            raise BadInputError(
                f"The outputs {', '.join(self.wanted)} would be empty; ids, tokens and logits need "
                "the input return_logits, and description needs describe."
            )

    def succeed(self, jobs: list[Job], service: Service) -> None:
        self.send(generator_tensors(jobs, service, self.wanted))

    def fail(self, error: Exception) -> None:
        self._sender.send(backend.error_reply(error, self.request_id), backend.FINAL)


class StreamResponder(Responder):
    """Acknowledged at once. Errors go through the mailbox too, since BLS in Triton 2.51 loses their code."""

    def __init__(self, request: Any, mailboxes: Mailboxes, owner: str, stream: str) -> None:
        super().__init__(request)
        self._mailboxes, self._owner, self._stream = mailboxes, owner, stream
        self.on_text = self._post_text
        mailboxes.post(owner, stream, {})
        self.send({})

    def check_outputs(self, returns_logits: bool) -> None:
        pass

    def _post_text(self, generation: Generation, start: int, piece: str) -> None:
        first = {} if start else {"unfinished": generation.to_json()}
        self._mailboxes.post(self._owner, self._stream, {"pieces": [(start, piece)], **first})

    def succeed(self, jobs: list[Job], service: Service) -> None:
        update: Update = {"finished": jobs[0].generation.to_json()}
        self._mailboxes.post(self._owner, self._stream, update, is_last=True)

    def fail(self, error: Exception) -> None:
        shown = backend.presentable(error, self.request_id)
        update: Update = {"error": str(shown), "kind": type(shown).__name__}
        self._mailboxes.post(self._owner, self._stream, update, is_last=True)
