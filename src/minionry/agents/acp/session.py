"""Opening a conversation, new or stored, with the model and the mode that were asked for."""

from dataclasses import dataclass

from acp import RequestError

from minionry.agents.acp import team
from minionry.agents.acp.link import AUTH_REQUIRED, Json, Link, explain, table, tables
from minionry.agents.protocol import Launch, Option
from minionry.errors import Fault, MinionryError


@dataclass(frozen=True)
class _Setting:
    """The model or the mode, and the names of the older messages for it, which some agents still use."""

    name: str
    group: str
    available: str
    current: str
    id_in_list: str
    id_in_request: str


_MODEL = _Setting("model", "models", "availableModels", "currentModelId", "modelId", "modelId")
_MODE = _Setting("mode", "modes", "availableModes", "currentModeId", "id", "modeId")


def can_reopen(link: Link) -> bool:
    return link.offers("sessionCapabilities", "resume") or bool(link.capabilities.get("loadSession"))


async def open_session(link: Link, launch: Launch, session: str | None) -> str:
    """Reopen `session`, or start a new one if that is None, and return its id."""
    place: Json = {"cwd": str(launch.directory), "mcpServers": team.servers(link.recipe, link.capabilities, launch)}
    if link.recipe.sandboxed and launch.git_directories:
        place["additionalDirectories"] = list(map(str, launch.git_directories))
    if not launch.tools and link.recipe.name == "claude":
        place["_meta"] = {"claudeCode": {"options": {"tools": []}}}
    if session is None:
        state = await link.request("session/new", **place)
        if launch.on_offer:  # only a new conversation shows the agent's defaults
            await launch.on_offer(
                _offer(state, _MODEL, link.recipe.model) | _offer(state, _MODE, link.recipe.asking_mode)
            )
        if not isinstance(session := state.get("sessionId"), str):
            raise link.failure("started a conversation without an id")
    else:
        state = await _reopen(link, session, place)
    if model := launch.model or link.recipe.model:
        state |= await _choose(link, session, state, _MODEL, model)
    # Also after reopening, when agents go back to a mode in which they ask nothing.
    if mode := launch.mode or link.recipe.asking_mode:
        await _choose(link, session, state, _MODE, mode)
    return session


async def _reopen(link: Link, session: str, place: Json) -> Json:
    reason = "it does not keep conversations"
    if can_reopen(link):
        # Loading replays the whole history; resuming does not.
        method = "session/resume" if link.offers("sessionCapabilities", "resume") else "session/load"
        try:
            return await link.request(method, sessionId=session, **place)
        except RequestError as error:
            if error.code == AUTH_REQUIRED:
                raise
            reason = explain(error)
    raise MinionryError(
        f"{link.recipe.name} cannot continue conversation {session}: {reason}",
        "start a new minion in the same directory: minionry minion new NAME --dir PATH",
    )


def _choices(state: Json, setting: _Setting) -> tuple[Json | None, dict[str, str], object]:
    """The setting's option, for an agent that has those; the name of each value; and the present value."""
    option = next((item for item in tables(state, "configOptions") if item.get("category") == setting.name), None)
    if option:
        choices = [choice for item in tables(option, "options") for choice in tables(item, "options") or [item]]
        names = {str(choice.get("value")): str(choice.get("name")) for choice in choices}
        return option, names, option.get("currentValue")
    group = table(state, setting.group)
    names = {
        str(choice.get(setting.id_in_list)): str(choice.get("name")) for choice in tables(group, setting.available)
    }
    return None, names, group.get(setting.current)


def _offer(state: Json, setting: _Setting, ours: str | None) -> dict[str, object]:
    _, names, current = _choices(state, setting)
    default = ours or (current if isinstance(current, str) else None)
    return {setting.group: [Option(*pair) for pair in names.items()], setting.name: default}


async def _choose(link: Link, session: str, state: Json, setting: _Setting, wanted: str) -> Json:
    option, names, current = _choices(state, setting)
    if wanted != current and wanted not in names:
        wanted = _by_name(link, setting, names, wanted)
    if wanted == current:
        return {}
    if option:
        return await link.request("session/set_config_option", sessionId=session, configId=option["id"], value=wanted)
    return await link.request(f"session/set_{setting.name}", sessionId=session, **{setting.id_in_request: wanted})


def _by_name(link: Link, setting: _Setting, names: dict[str, str], wanted: str) -> str:
    for value, name in names.items():
        if wanted.casefold() in (value.casefold(), name.casefold()):
            return value
    offer = f"it has: {', '.join(names)}" if names else "it offers no choice"
    raise MinionryError(
        f'{link.recipe.name} has no {setting.name} "{wanted}" ({offer})',
        f"give --{setting.name} one of those" if names else f"leave --{setting.name} out",
        Fault.INVALID,
    )
