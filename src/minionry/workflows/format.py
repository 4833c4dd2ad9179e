"""What a workflow file may hold. Files come from editors and other tools, so spelling is lenient and meaning is not."""

import re
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, FailFast, Field, model_validator
from pydantic.alias_generators import to_camel

from minionry.config import Command, Text

MOST_TASKS = 10_000
PLACEHOLDER = re.compile(r"\{Previous task output: ?([^{}\n]{1,1000})\}")
_LANGUAGES = {"py": "python", "js": "javascript", "ts": "typescript"}


def _trimmed(value: object) -> object:
    return value.strip() if isinstance(value, str) else value


def _no_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


def _lines(value: object) -> object:
    return [line.strip() for line in value.splitlines() if line.strip()] if isinstance(value, str) else value


def _word(value: object) -> object:
    return _LANGUAGES.get(word := value.strip().lower(), word) if isinstance(value, str) else value


_NUMBER = BeforeValidator(_no_boolean, json_schema_input_type=float | Annotated[str, Field(pattern=r"^[-\d. ]*$")])
Id = Annotated[Text, Field(min_length=1, max_length=1000), BeforeValidator(_trimmed, json_schema_input_type=str | int)]
Name = Annotated[Text, BeforeValidator(_trimmed)]
Criteria = Annotated[list[Text], FailFast(), BeforeValidator(_lines, json_schema_input_type=list[str] | str | None)]
Language = Annotated[Literal["python", "javascript", "typescript"], BeforeValidator(_word)]


class _Part(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, coerce_numbers_to_str=True, allow_inf_nan=False, frozen=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, fields: Any) -> Any:
        """Forms save a field that was left alone as null or as an empty string."""
        if not isinstance(fields, dict):
            return fields
        return {key: value for key, value in fields.items() if _trimmed(value) not in (None, "")}


class Part(_Part):
    """Who plays the worker or the reviewer."""

    name: Text = ""
    role: Text = Field("", description="Instructions, for when no role has the name in preamble.")
    preamble: Name = Field("", description="The name of a role.")
    agent: Name | None = Field(None, description="The agent that plays this part.")


class Lambda(_Part):
    id: Id
    name: Text = ""
    language: Language = "javascript"
    script: Text = ""


class Task(_Part):
    id: Id
    title: Text = ""
    prompt: Text = Field("", description="The instructions, else the title. For the agent shell, a command.")
    dependencies: list[Id] = Field([], fail_fast=True, description="They order tasks, pass output and pass code.")
    parallel_group: Annotated[float | None, _NUMBER] | None = Field(None, description="It waits for lower groups.")
    worker_agent: Part | None = None
    qc_agent: Part | None = None
    agent_role_description: Text = ""
    qc_role: Text = ""
    verification_criteria: Criteria = []
    success_criteria: Criteria = []
    max_retries: Annotated[int, Field(ge=0, le=100), _NUMBER] = Field(2, description="Attempts in all; 0 means 2.")
    recommended_model: Name = Field("", description="It selects the configured agent of that name, if there is one.")
    task_type: Annotated[Literal["agent", "transformer"], BeforeValidator(_word)] = "agent"
    lambda_id: Id | None = None
    lambda_script: Text = ""
    lambda_language: Language = "javascript"
    agent: Name | None = None
    check: Command = Field("", description="A command that must pass after the worker.")
    timeout: Annotated[float, Field(gt=0, le=604_800), _NUMBER] | None = Field(None, description="Seconds per attempt.")
    max_tool_calls: Annotated[int, Field(ge=1), _NUMBER] | None = None
    candidates: Annotated[int, Field(ge=1, le=16), _NUMBER] = Field(1, description="Tries at once; the best is kept.")

    @property
    def instructions(self) -> str:
        return self.prompt or self.title

    @property
    def label(self) -> str:
        return " ".join((self.title or self.id)[:200].split())

    @property
    def attempts(self) -> int:
        return self.max_retries or 2

    @property
    def criteria(self) -> list[str]:
        return [each for each in dict.fromkeys(self.verification_criteria + self.success_criteria) if each.strip()]

    @property
    def is_transformer(self) -> bool:
        return self.task_type == "transformer"

    @property
    def is_reviewed(self) -> bool:
        reviewer = self.qc_agent and any(dict(self.qc_agent).values())
        return not self.is_transformer and bool(reviewer or self.qc_role or self.criteria)

    @property
    def quoted(self) -> list[str]:
        """The ids whose output its prompt has a place for."""
        return [name.strip() for name in PLACEHOLDER.findall(self.instructions)]

    @property
    def needs(self) -> list[str]:
        return list(dict.fromkeys(self.dependencies + self.quoted))


class Workflow(_Part):
    """A Minionry workflow. Fields that are not listed here are kept, and have no effect."""

    name: Text = ""
    tasks: list[Task] = Field(min_length=1, max_length=MOST_TASKS)
    lambdas: list[Lambda] = Field([], fail_fast=True)

    @cached_property
    def _lambdas_by_id(self) -> dict[str, Lambda]:
        return {each.id: each for each in self.lambdas}

    def script_of(self, task: Task) -> Lambda:
        if task.lambda_id and not task.lambda_script:
            return self._lambdas_by_id[task.lambda_id]
        return Lambda(id=task.id, name=task.label, language=task.lambda_language, script=task.lambda_script)


def json_schema() -> dict[str, Any]:
    schema = Workflow.model_json_schema()
    schema["$defs"]["Task"]["anyOf"] = [{"required": ["prompt"]}, {"required": ["title"]}]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
