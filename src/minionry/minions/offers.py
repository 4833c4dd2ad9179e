"""What each agent last offered in a project. It only says so while it runs, and a chooser needs to know earlier."""

from pydantic import TypeAdapter
from sqlalchemy import select

from minionry.agents.protocol import Offer
from minionry.store.database import Store
from minionry.store.tables import offers

_OFFER = TypeAdapter(Offer)


def last(store: Store, project: str, agent: str) -> Offer:
    rows = store.rows(select(offers.c.offer).where(offers.c.project == project, offers.c.agent == agent))
    return _OFFER.validate_python(rows[0][0] if rows else {})


def update(store: Store, project: str, agent: str, changes: dict[str, object]) -> None:
    with store.write() as write:
        known = last(store, project, agent)
        if (offer := _OFFER.validate_python({**vars(known), **changes})) != known:
            write.execute(offers.delete().where(offers.c.project == project, offers.c.agent == agent))
            row = {"project": project, "agent": agent, "offer": _OFFER.dump_python(offer, mode="json")}
            write.execute(offers.insert(), row)
            write.emit("agent.offered", project, None, agent=agent)
