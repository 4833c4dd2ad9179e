from tests.agents.builtin.script import url
from tests.support.machine import eventually
from tests.support.model_server import Fail, Say
from tests.support.team import at_rest


def test_only_a_comm_that_cannot_fit_alone_is_given_up_and_its_sender_is_told(user, own_repo, model):
    answer = model.respond
    model.respond = lambda request: (
        Fail(400, "maximum context length") if len(request.text) > 45_000 else answer(request)
    )
    model.when("note-", Say("Read."))
    user.configure(f'[agents.local]\nmodel = "openai:small"\nbase_url = "{url("openai", model)}"\n')
    own_repo.ok("minion", "new", "bob", "--agent", "local")
    for number, size in enumerate((20_000, 80_000, 20_000, 20_000)):
        own_repo.ok("comms", "send", "bob", f"note-{number} {'x' * size}", "--type", "info")

    assert own_repo.json("minion", "send", "bob", "note-last", "--wait")["output"] == "Read."

    def states():
        return [comm["state"] for comm in own_repo.json("comms") if comm["sender"] == "user"]

    eventually(lambda: states() == ["delivered", "undeliverable", "delivered", "delivered"])
    at_rest(own_repo)
    [notice] = own_repo.json("comms", "inbox")
    assert 'comm 2 from "user" was not delivered' in notice["content"] and "does not fit" in notice["content"]
    assert all(any(f"note-{number}" in request.text for request in model.requests) for number in (0, 2, 3))
