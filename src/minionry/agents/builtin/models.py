"""Clients for the models' APIs. They are slow to make, so every conversation with one endpoint shares one."""

import asyncio
import ssl
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import httpx2
from pydantic_ai.models import Model

from minionry.agents.builtin.endpoint import Endpoint
from minionry.agents.builtin.loading import load
from minionry.errors import MinionryError
from minionry.processes import Environment

_MAX_KEPT = 64
_NO_KEY = "none"  # given nothing, the libraries would look in the daemon's own environment
# A local model on a processor can take many minutes to read a long prompt.
_TIMEOUT = httpx2.Timeout(1800, connect=15)


@dataclass(frozen=True)
class _Route:
    proxy: str | None
    certificates: str | None
    loop: asyncio.AbstractEventLoop  # connections belong to one


_models: dict[tuple[Endpoint, _Route], Model] = {}


async def model_for(endpoint: Endpoint, environment: Environment) -> Model:
    route = _Route(_proxy(endpoint, environment), environment.get("SSL_CERT_FILE"), asyncio.get_running_loop())

    def make() -> Model:
        if (endpoint, route) not in _models:
            if len(_models) >= _MAX_KEPT:
                del _models[next(iter(_models))]
            _models[endpoint, route] = _make(endpoint, _http_client(route))
        return _models[endpoint, route]

    return _models.get((endpoint, route)) or await load(make)


@lru_cache(maxsize=8)
def tls_context(certificates: str | None = None) -> ssl.SSLContext:
    return (
        ssl.create_default_context(cafile=certificates) if certificates else httpx2.create_ssl_context(trust_env=False)
    )


def _proxy(endpoint: Endpoint, environment: Environment) -> str | None:
    def variable(name: str) -> str:
        return environment.get(name) or environment.get(name.upper(), "")

    parts = urlsplit(endpoint.url)
    local = parts.hostname in ("localhost", "127.0.0.1", "::1")
    if local or proxy_bypass_environment(endpoint.host, {"no": variable("no_proxy")}):
        return None
    proxy = variable(f"{parts.scheme}_proxy") or variable("all_proxy")
    return (proxy if "://" in proxy else f"http://{proxy}") if proxy else None


@lru_cache(maxsize=8)
def _http_client(route: _Route) -> httpx2.AsyncClient:
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=60)
    try:
        context = tls_context(route.certificates)
        return httpx2.AsyncClient(verify=context, proxy=route.proxy, trust_env=False, timeout=_TIMEOUT, limits=limits)
    except OSError as error:
        raise MinionryError(f"cannot use {route.certificates}: {error}", "correct SSL_CERT_FILE") from error
    except (ValueError, ImportError, httpx2.InvalidURL) as error:
        raise MinionryError("the proxy's address cannot be used", "set HTTPS_PROXY to an http:// address") from error


def _make(endpoint: Endpoint, http: httpx2.AsyncClient) -> Model:
    model = (_anthropic if endpoint.provider == "anthropic" else _openai)(endpoint, http)
    _ = model.context_window  # loads the table of prices, here and not on the event loop
    return model


def _anthropic(endpoint: Endpoint, http: httpx2.AsyncClient) -> Model:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    client = AsyncAnthropic(api_key=endpoint.key or _NO_KEY, base_url=endpoint.url, http_client=http, max_retries=0)
    client._custom_headers = {}  # it took them from the daemon's environment, and has no option not to
    _ = client.beta.messages  # imported on first use
    return AnthropicModel(endpoint.model, provider=AnthropicProvider(anthropic_client=client), settings={"cache": True})


def _openai(endpoint: Endpoint, http: httpx2.AsyncClient) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider

    client = AsyncOpenAI(api_key=endpoint.key or _NO_KEY, base_url=endpoint.url, http_client=http, max_retries=0)
    client._custom_headers = {}
    client.organization = client.project = client.admin_api_key = None
    _ = client.responses if endpoint.responses else client.chat.completions
    provider = OpenAIProvider(openai_client=client)
    if endpoint.responses:
        return OpenAIResponsesModel(endpoint.model, provider=provider)
    profile = OpenAIModelProfile(
        openai_chat_streaming_requires_finish_reason=True,  # or a broken connection would pass for an ending
        openai_chat_function_tools_require_reasoning_off=False,  # only the server can say
        openai_supports_strict_tool_definition=False,
    )
    return OpenAIChatModel(endpoint.model, provider=provider, profile=profile)
