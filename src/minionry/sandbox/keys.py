"""Keeping the keys of model providers from commands."""

import re

from minionry.processes import Environment

_MODEL_KEYS = re.compile(
    r"(ANTHROPIC|CLAUDE|OPENAI|AZURE_OPENAI|CODEX|GEMINI|GOOGLE|DASHSCOPE|QWEN|OPENCODE|OPENROUTER|GROQ|MISTRAL"
    r"|DEEPSEEK|XAI|TOGETHER|FIREWORKS|CEREBRAS|COHERE|MOONSHOT)_(\w*_)?(API_KEY|ADMIN_KEY|AUTH_TOKEN|OAUTH_TOKEN)"
    r"|AWS_BEARER_TOKEN_BEDROCK|ANTHROPIC_CUSTOM_HEADERS"
)
_SHORTEST_KEY = 12  # a shorter one is a local server's stand-in, such as "1", which other variables hold by chance


def without_model_keys(environment: Environment, *also: str) -> dict[str, str]:
    """Without their variables, and without any other that holds a copy of one of them or of `also`."""
    named = {name: text.strip() for name, text in environment.items() if _MODEL_KEYS.fullmatch(name)}
    keys = [key for key in (*named.values(), *also) if len(key) >= _SHORTEST_KEY]
    return {name: text for name, text in environment.items() if name not in named and not any(k in text for k in keys)}
