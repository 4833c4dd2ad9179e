"""The five real agents, each in an empty home and pointed at the scripted model.

    @pytest.mark.parametrize("agent", REAL_AGENTS)
    def test_something(agent, tmp_path):
        with ModelServer() as model:
            environment = agent_environment(agent, tmp_path / "home", model.url)

`environment` is the whole environment: add to it, and never merge it with `os.environ`, which holds real keys.
scripts/install-test-agents installs the agents.
"""

import json
import os
import shutil
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).resolve().parents[2] / ".tools/agents/node_modules/.bin"
KEY = "made-up-key"
_PROGRAM = {"claude": "claude-agent-acp", "codex": "codex-acp"}
_ALWAYS = ("claude", "codex")
_ON_REQUEST = ("gemini", "opencode", "qwen")

# A model that each agent offers and does not start with, and its name in requests.
OTHER_MODEL = {
    "claude": ("haiku", "haiku"),
    "codex": ("gpt-6.1-sol", "gpt-6.1-sol"),
    "gemini": ("gemini-2.5-pro", "gemini-2.5-pro"),
    "opencode": ("scripted/second", "second"),
    "qwen": ("second", "second"),
}


def _installed(name):
    return (PROGRAMS / _PROGRAM.get(name, name)).exists()


def real_agent(name):
    """One agent as a pytest parameter. In CI a missing agent is not skipped, so that its tests fail."""
    if name in _ON_REQUEST and os.environ.get("MINIONRY_TEST_AGENTS") != "all":
        return pytest.param(name, marks=pytest.mark.skip(reason=f"{name} runs with MINIONRY_TEST_AGENTS=all"))
    skipped = not _installed(name) and os.environ.get("CI") != "true"
    reason = f"{name} is not installed: run scripts/install-test-agents"
    return pytest.param(name, marks=pytest.mark.skipif(skipped, reason=reason))


REAL_AGENTS = [
    real_agent(name) for name in _ALWAYS + (_ON_REQUEST if os.environ.get("MINIONRY_TEST_AGENTS") == "all" else ())
]


def bare_environment(home):
    """The agents on PATH and an empty home: nobody is logged in."""
    (home / "tmp").mkdir(parents=True, exist_ok=True)
    folders = [str(PROGRAMS), os.path.dirname(shutil.which("git")), "/usr/bin", "/bin"]
    return {
        "PATH": os.pathsep.join(dict.fromkeys(folders)),
        "HOME": str(home),
        "TMPDIR": str(home / "tmp"),
        "LANG": "C.UTF-8",
        "SHELL": shutil.which("bash") or "/bin/sh",
        "NO_BROWSER": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "GIT_CONFIG_NOSYSTEM": "1",
        **{f"GIT_{who}_NAME": "Test" for who in ("AUTHOR", "COMMITTER")},
        **{f"GIT_{who}_EMAIL": "test@example.com" for who in ("AUTHOR", "COMMITTER")},
    }


def agent_environment(name, home, url):
    """Set `home` up as that of someone who uses the agent with the model at `url`, and return their environment."""
    assert _installed(name), f"{name} is not installed: run scripts/install-test-agents"
    setups = {"claude": _claude, "codex": _codex, "gemini": _gemini, "opencode": _opencode, "qwen": _qwen}
    return {**bare_environment(home), **setups[name](home, url)}


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def _claude(home, url):
    return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_MAX_RETRIES": "0"}


def _codex(home, url):
    settings = f"""\
model = "gpt-6.2-sol"
model_provider = "scripted"
check_for_update_on_startup = false
[analytics]
enabled = false
[features]
plugins = false
[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "OPENAI_API_KEY"
request_max_retries = 0
stream_max_retries = 0
"""
    _write(home / ".codex/config.toml", settings)
    return {"OPENAI_API_KEY": KEY}


def _gemini(home, url):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "model": {"name": "gemini-2.5-flash"},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    }
    _write(home / ".gemini/settings.json", settings)
    return {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": url}


def _opencode(home, url):
    model = {"limit": {"context": 200_000, "output": 8000}, "cost": {"input": 1, "output": 2}}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": KEY},
        "models": {"first": model, "second": model},
    }
    settings = {"provider": {"scripted": provider}, "enabled_providers": ["scripted"], "model": "scripted/first"}
    _write(home / ".config/opencode/opencode.json", settings)
    return {"npm_config_offline": "true"}


def _qwen(home, url):
    models = [{"id": name, "baseUrl": f"{url}/v1", "envKey": "OPENAI_API_KEY"} for name in ("first", "second")]
    settings = {
        "security": {"auth": {"selectedType": "openai"}},
        "modelProviders": {"openai": models},
        "model": {"name": "first"},
        "tools": {"toolSearch": {"enabled": False}},
        "memory": {"enableManagedAutoMemory": False, "enableManagedAutoDream": False},
        "ui": {"enableFollowupSuggestions": False},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
    }
    _write(home / ".qwen/settings.json", settings)
    return {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": KEY}
