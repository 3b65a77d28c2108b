"""What the workspace can do. `tasks.toml` is the table, from which both the forms and the command lines are made."""

import re
import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from adcast.app.workspace import Workspace
from adcast.core.errors import AdcastError, listing, quoted

Answers = dict[str, str | list[str]]  # by the name of a form's field

FIT, MODEL_FILE = "fit", "account.model"
_MODEL = "{model}"
_NUMBER = re.compile(r"\d+(\.\d+)?")


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Shelf(_Entry):
    """A place for files of one kind."""

    title: str
    hint: str = ""
    flag: str | None = None  # without one, its files are the command's arguments
    several: bool = False
    optional: bool = False
    reading: Literal["report", "table"] | None = None  # how its columns are shown, to be corrected


class FormField(_Entry):
    label: str
    hint: str = ""
    kind: Literal["text", "number", "column", "choice", "columns", "list", "hidden"] = "text"
    choices: dict[str, str] = {}  # from a value to its wording
    columns_of: list[str] = []  # shelves
    flag: str | None = None  # by default, its own name as a flag. `--set x=` takes the value after it
    argument: bool = False
    required: bool = False
    folded: bool = False  # few users need it

    def flag_for(self, name: str) -> str:
        return self.flag or f"--{name.replace('_', '-')}"


class AppTask(_Entry):
    name: str
    title: str
    about: str
    action: str  # on its button
    command: list[str]
    shelves: dict[str, Shelf] = {}
    fields: dict[str, FormField] = {}
    downloads: dict[str, str] = {}  # from a file's name to what it is

    @property
    def needs_model(self) -> bool:
        return _MODEL in self.command

    def arguments(self, answers: Answers, workspace: Workspace) -> list[str]:
        """What the user typed is only ever the value of a listed flag, or an argument after `--`."""
        if unknown := sorted(answers.keys() - self.fields.keys()):
            raise AdcastError(f"{self.title} has no setting {quoted(unknown[0])}")
        model = model_in(workspace)
        if self.needs_model and not model.exists():
            raise AdcastError("first add your reports")
        flags = [word for word in self.command if word != _MODEL]
        arguments = [str(model)] * self.needs_model
        for name, shelf in self.shelves.items():
            if not (files := workspace.files(name)) and not shelf.optional:
                raise AdcastError(f"first add a file under {shelf.title}")
            if shelf.flag:
                flags += [f"{shelf.flag}={file}" for file in files]
            else:
                arguments += map(str, files)
        for name, field in self.fields.items():
            answer = answers.get(name, [])
            values = [value for value in ([answer] if isinstance(answer, str) else answer) if value.strip()]
            if any("\0" in value for value in values):
                raise AdcastError(f"{field.label} holds a character that is no text")
            if field.kind == "number" and not all(map(_NUMBER.fullmatch, values)):
                raise AdcastError(f"{field.label} is a plain number, such as 1200 or 0.75")
            if field.kind == "choice" and not {*values} <= field.choices.keys():
                raise AdcastError(f"{field.label} is one of {listing(field.choices)}")
            if field.argument:
                arguments += values
            else:
                flags += [_with_value(field.flag_for(name), value) for value in values]
        return [*flags, "--", *arguments]

    def stamps(self, workspace: Workspace) -> list[list[Any]]:
        """They change when any of its inputs does."""
        inputs = [file for name in self.shelves for file in workspace.files(name)]
        inputs += [model for model in [model_in(workspace)] if self.needs_model and model.exists()]
        return [[file.name, file.stat().st_size, file.stat().st_mtime_ns] for file in inputs]


def _with_value(flag: str, value: str) -> str:
    name, _, prefix = flag.partition(" ")
    return f"{name}={prefix}{value}"


def model_in(workspace: Workspace) -> Path:
    return workspace.results(FIT) / MODEL_FILE


_TABLE = tomllib.loads(Path(__file__).with_name("tasks.toml").read_text("utf-8"))
TASKS = {name: AppTask(name=name, **entry) for name, entry in _TABLE.items()}
SHELVES = {name: shelf for task in TASKS.values() for name, shelf in task.shelves.items()}
