"""Runs of tasks. Each is one of adcast's commands in a process of its own, so it can be stopped at any moment."""

import asyncio
import html
import os
import re
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from adcast.app.tasks import TASKS, Answers, AppTask
from adcast.app.workspace import Workspace, read_json, write_json
from adcast.core.errors import AdcastError
from adcast.core.io.progress import PROGRESS_SECONDS

_ACCOUNT = ".run.json"  # beside a run's outputs: what was asked, and what was said
_PROGRESS = re.compile(r"\[\d+:\d\d:\d\d\] (.*)")
_SECONDS_TO_STOP = 5
_LONGEST_LINE = 1 << 24  # bytes of a command's message


@dataclass
class Run:
    progress: str = "starting"
    error: str | None = None
    work: asyncio.Task[None] | None = None


@dataclass
class Runs:
    """At most one for each task. A task's results change only when a run ends well."""

    workspace: Workspace
    latest: dict[str, Run] = field(default_factory=dict)

    async def start(self, task: AppTask, answers: Answers) -> None:
        arguments = task.arguments(answers, self.workspace)
        await self.cancel(task)
        folder = self.workspace.running(task.name)
        account = {"answers": answers, "inputs": task.stamps(self.workspace)}
        write_json(folder / _ACCOUNT, account)
        run = self.latest[task.name] = Run()
        run.work = asyncio.create_task(self._carry_out(task, arguments, account, run))

    async def cancel(self, task: AppTask) -> None:
        await _stop(self.latest.pop(task.name, None))
        shutil.rmtree(self.workspace.running(task.name), ignore_errors=True)

    async def resume(self) -> None:
        """Start again what was under way when the workspace was last closed."""
        for task in TASKS.values():
            if account := read_json(self.workspace.running(task.name) / _ACCOUNT):
                with suppress(AdcastError):
                    await self.start(task, account["answers"])

    async def suspend(self) -> None:
        await asyncio.gather(*map(_stop, self.latest.values()))

    def state(self, task: AppTask) -> dict[str, Any]:
        """A result is `stale` if a file or the model has changed since."""
        run, folder = self.latest.get(task.name), self.workspace.results(task.name)
        state = {"progress": run and not run.error and run.progress, "error": run and run.error, "result": None}
        if not (account := read_json(folder / _ACCOUNT)):
            return state
        outputs = [path.name for path in sorted(folder.glob("[!.]*")) if path.is_file()]
        is_stale = account.pop("inputs") != task.stamps(self.workspace)
        stamp = (folder / _ACCOUNT).stat().st_mtime_ns
        return state | {"result": account | {"files": outputs, "stale": is_stale, "stamp": str(stamp)}}

    async def _carry_out(self, task: AppTask, arguments: list[str], account: dict[str, Any], run: Run) -> None:
        folder = self.workspace.running(task.name)
        try:
            status, output, messages = await _run_command(arguments, folder, run)
            output, *messages = (self._without_folders(text) for text in (output, *messages))
            if status:
                raise AdcastError(_error_among(messages) or f"the work was stopped, with status {status}")
            for report in folder.glob("*.html"):
                report.write_text(self._without_folders(report.read_text("utf-8")), "utf-8")
            write_json(folder / _ACCOUNT, account | {"output": output, "messages": messages})
            # If this is cut short, the run is still among those under way, and is done again.
            shutil.rmtree(results := self.workspace.results(task.name), ignore_errors=True)
            results.parent.mkdir(exist_ok=True)
            folder.rename(results)
            del self.latest[task.name]
        except (AdcastError, OSError) as error:
            run.error = str(error)
            shutil.rmtree(folder, ignore_errors=True)

    def _without_folders(self, text: str) -> str:
        """Users know their files by name, and a report that they pass on should not tell where they keep them."""
        folder = str(self.workspace.folder)
        return re.sub(rf"(?:{re.escape(folder)}|{re.escape(html.escape(folder))})[/\\]\w+[/\\]\w+[/\\]", "", text)


def _error_among(messages: list[str]) -> str:
    """With all of its lines. The notes of a command that was killed are no error."""
    if "Traceback (most recent call last):" in messages:
        return messages[-1]
    error = re.search(r"^[Ee]rror: (.*)", "\n".join(messages), re.MULTILINE | re.DOTALL)
    return error[1] if error else ""


async def _run_command(arguments: list[str], folder: Path, run: Run) -> tuple[int, str, list[str]]:
    """Its exit status, its output, and its notes, warnings and error."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "adcast", *arguments),
        cwd=folder,
        env=os.environ | {PROGRESS_SECONDS: "0.5", "PYTHONUTF8": "1"},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        limit=_LONGEST_LINE,
        start_new_session=True,  # Ctrl-C is for the workspace, which then suspends its runs
    )
    assert process.stdout and process.stderr
    output, messages = asyncio.create_task(process.stdout.read()), []
    try:
        async for raw in process.stderr:
            line = raw.decode(errors="replace").rstrip()
            if shown := _PROGRESS.fullmatch(line):
                run.progress = shown[1]
            elif line:
                messages.append(line)
        return await process.wait(), (await output).decode(errors="replace"), messages
    finally:
        await _end(process)


async def _end(process: asyncio.subprocess.Process) -> None:
    """First in the way that lets it clear its temporary files."""
    with suppress(ProcessLookupError):
        process.terminate()
        try:
            await asyncio.wait_for(process.wait(), _SECONDS_TO_STOP)
        except TimeoutError:
            process.kill()
            await process.wait()


async def _stop(run: Run | None) -> None:
    if run and run.work:
        run.work.cancel()
        await asyncio.wait([run.work])
