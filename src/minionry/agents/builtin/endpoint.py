"""Which model the built-in agent asks, where, and with which key."""

import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from minionry.config import AgentConfig
from minionry.errors import Fault, MinionryError
from minionry.processes import Environment


@dataclass(frozen=True)
class Provider:
    url: str
    default_model: str
    prefix: str  # of its variables

    @property
    def key_variable(self) -> str:
        return f"{self.prefix}_API_KEY"

    def url_in(self, variables: Environment) -> str:
        return variables.get(f"{self.prefix}_BASE_URL", "").rstrip("/")


PROVIDERS = {
    "anthropic": Provider("https://api.anthropic.com", "claude-sonnet-5-6", "ANTHROPIC"),
    "openai": Provider("https://api.openai.com/v1", "gpt-6.2-sol", "OPENAI"),
}


class NoKeyError(MinionryError):
    """The key is missing, or was refused."""


@dataclass(frozen=True)
class Endpoint:
    provider: str
    model: str
    url: str
    key: str = field(repr=False)  # empty for a server that was given none
    key_hint: str
    own_server: bool  # the table names it, so the provider's prices and limits say nothing of it
    responses: bool  # OpenAI's newer API, without which its newer models take no tools

    @property
    def host(self) -> str:
        """Unlike the URL, this can hold no password."""
        return urlsplit(self.url).netloc.rpartition("@")[2]


def split_model(text: str | None) -> tuple[str | None, str]:
    """The provider, if the text names one, and the model. Ollama's own names have colons too."""
    provider, colon, model = (text or "").partition(":")
    return (provider, model) if colon and provider in PROVIDERS else (None, text or "")


def resolve(name: str, table: AgentConfig, environment: Environment, asked: str | None = None) -> Endpoint:
    """`asked` is a model that overrides the table's."""
    where = f"under [agents.{name}] in config.toml"
    variables = {**environment, **table.env}
    (configured, usual), (chosen, model) = split_model(table.model), split_model(asked)
    if table.model and not (configured and usual):
        message = f'agent "{name}" has the model "{table.model}", which is not openai:MODEL or anthropic:MODEL'
        raise MinionryError(message, f"correct it {where}; for a local server use openai: and base_url", Fault.INVALID)
    keyed = (each for each, provider in PROVIDERS.items() if variables.get(provider.key_variable))
    if not (provider_name := chosen or configured or next(keyed, None)):
        hint = f"set ANTHROPIC_API_KEY or OPENAI_API_KEY, or a model and its base_url {where}"
        raise NoKeyError(f'agent "{name}" has no API key', hint)
    provider = PROVIDERS[provider_name]
    model = model or (usual if provider_name == configured else "") or variables.get(f"{provider.prefix}_MODEL", "")

    # A key goes only to the server that it was given with: both from the table, or both from the environment.
    ambient = provider.url_in(environment) or provider.url
    own = (table.base_url or "").rstrip("/") or provider.url_in(table.env)
    key = table.env.get(provider.key_variable, "")
    url = own or (provider.url if key else ambient)
    hint = f'set env = {{ {provider.key_variable} = "..." }} {where}'
    if not key and url == ambient:
        key, hint = environment.get(provider.key_variable, ""), f"set {provider.key_variable}"
    if not _is_web_address(url):
        source = f"base_url {where}" if own else f"{provider.prefix}_BASE_URL"
        raise MinionryError(f'the server of agent "{name}" is no http or https URL', f"correct {source}", Fault.INVALID)
    if not (key := key.strip()) and url == provider.url:
        raise NoKeyError(f'agent "{name}" has no API key', hint)
    if not re.fullmatch(r"[ -~]*", key):
        raise NoKeyError(f'the API key of agent "{name}" has a character that no key has', hint)
    official = url == provider.url
    model = model or provider.default_model
    return Endpoint(provider_name, model, url, key, hint, own_server=bool(own) and not official, responses=official)


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except ValueError:
        return False
