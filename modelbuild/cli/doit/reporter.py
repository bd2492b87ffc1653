"""doit's reporter, silent about recipes: their steps report for themselves."""

from typing import Any

from doit.exceptions import UnmetDependency
from doit.reporter import ConsoleReporter

from modelbuild.cli.doit.tasks import OURS


class Reporter(ConsoleReporter):
    def execute_task(self, task: Any) -> None:
        if task.meta != OURS:
            super().execute_task(task)

    def add_failure(self, task: Any, fail: Any) -> None:
        if task.meta != OURS or not isinstance(fail, UnmetDependency):
            super().add_failure(task, fail)
