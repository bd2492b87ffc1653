"""`doit build`, which plain `doit` runs too."""

import contextlib
import getopt
import os
import sys
from dataclasses import replace
from typing import Any

from doit.cmd_run import Run
from doit.exceptions import InvalidCommand

from modelbuild.cli.builds.session import Session
from modelbuild.cli.doit.reporter import Reporter
from modelbuild.cli.doit.tasks import OURS
from modelbuild.engine.build.settings import Settings

INTERRUPTED = 130


def _option(name: str, kind: type, text: str) -> dict[str, Any]:
    long = name.replace("_", "-")
    return {
        "section": "modelbuild",
        "name": name,
        "long": long,
        "type": kind,
        "default": kind(),
        "help": text,
    }


OPTIONS = (
    _option("rebuild", bool, "run every step again; downloads are kept"),
    _option("offline", bool, "use no network"),
    _option("locked", bool, "fail on any difference from modelbuild.lock"),
    _option("remote", str, "a shared cache: a folder, or an s3 or http URL (also MODELBUILD_REMOTE)"),
    _option("remote_read_only", bool, "never write to the shared cache (also MODELBUILD_REMOTE_READ_ONLY=1)"),
    _option("scheduler", str, "run the steps on the Dask cluster at this address"),
    _option("summary", str, "write what happened to each step to this file, as JSON"),
    _option("profile", str, "write a Chrome trace of the build to this file"),
)


class Build(Run):
    doc_purpose = "build recipes"
    doc_usage = "[NAME or GLOB ...]"
    doc_description = "With no name, every default recipe. Steps run on all cores unless -n says otherwise."
    cmd_options = (*Run.cmd_options, *OPTIONS)

    recipe_count = 0
    _session: Session | None = None

    def parse_execute(self, in_args: list[str]) -> int:
        """doit stops reading options at the first name, so they are moved in front."""
        try:
            options, names = getopt.gnu_getopt(in_args, self.cmdparser.get_short(), self.cmdparser.get_long())
        except getopt.GetoptError as error:
            raise InvalidCommand(f"{error}. `doit help build` lists the options.") from None
        words = [word for option, value in options for word in ([option, value] if value else [option])]
        # In `doit -n 2 build NAME`, doit takes the command for a task.
        return super().parse_execute([*words, *(names[1:] if names[:1] == ["build"] else names)])

    def execute(self, params: Any, args: list[str]) -> int:
        self._params = params
        with contextlib.ExitStack() as self._stack:
            # Named from where the user is, before doit moves to dodo.py's folder.
            self._stack.callback(
                self._write_files,
                *(params[name] and os.path.abspath(params[name]) for name in ("summary", "profile")),
            )
            try:
                return super().execute(params, args)
            except KeyboardInterrupt:
                self._stack.close()
                print("Interrupted. The steps that had finished are kept.", file=sys.stderr)
                return INTERRUPTED

    def open_session(self) -> Session:
        """For the loader, which calls it in the project's root."""
        params = self._params
        given = {
            name: params[name]
            for name in ("rebuild", "offline", "locked", "remote", "remote_read_only", "scheduler")
            if params[name]
        }
        settings = replace(Settings(keep_going=params["continue"], verbose=params["verbosity"] == 2), **given)
        self._session = self._stack.enter_context(Session(settings, sys.stdout))
        return self._session

    def _execute(
        self,
        outfile: Any,
        verbosity: int | None,
        always: bool,
        continue_: bool,
        reporter: Any,
        num_process: int,
        single: bool,
        force_verbosity: bool,
    ) -> int:
        assert self._session
        status = 0
        if self.sel_tasks:
            # Which of our steps a failure stops is the narrator's to say.
            only_ours = {task.name for task in self.task_list if task.meta == OURS}.issuperset(self.sel_tasks)
            if "num_process" not in self._params._non_default_keys and not num_process and only_ours:
                num_process = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
            reporter = Reporter if reporter == "console" else reporter
            status = super()._execute(
                outfile,
                verbosity,
                always,
                continue_ or only_ours,
                reporter,
                num_process,
                "thread",
                single,
                force_verbosity=force_verbosity,
            )
        if self.recipe_count or not self.sel_tasks:
            self._session.narrator.conclude(self.recipe_count)
        return 1 if self._session.has_failed else status

    def _write_files(self, summary: str, profile: str) -> None:
        try:
            if summary and self._session:
                self._session.narrator.journal.write_summary(summary)
            if profile and self._session:
                self._session.narrator.journal.write_profile(profile)
        except OSError as error:
            raise InvalidCommand(f"cannot write {error.filename}: {error.strerror}.") from None
