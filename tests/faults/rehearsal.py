"""A pipeline's undisturbed run, against which each disturbed one is judged."""

import shutil

from crowdtrace.core.home import Home
from crowdtrace.pipeline.batch import Batch
from tests.faults.invariants import Contents
from tests.faults.moments import Moment
from tests.faults.pipelines import PIPELINES
from tests.faults.runs import Conditions, Run, much_later


class Rehearsal:
    def __init__(self, name, folder, server):
        self.server = server
        self._start = Home(folder / "start")
        (folder / "inputs").mkdir()
        self.pipeline = PIPELINES[name](self._start, folder / "inputs", server)
        self._before = Contents(self._start)
        self._folder = folder
        self._used = {}
        server.seen.clear()
        home = self._rehearse(self.pipeline.command)
        self.requests = len(server.seen)
        self._expected = Contents(home)
        assert self._expected.rows != self._before.rows, "The run must have something to do."
        assert self._expected.deleted == self.pipeline.truly_deleted

    def home(self, path):
        """A home as it was before the run."""
        shutil.rmtree(path, ignore_errors=True)
        shutil.copytree(self._start.path, path, dirs_exist_ok=True)
        return Home(path)

    def disturb(self, path, work, step, measure, share, fault):
        """Run until the fault strikes, at this share of the step. Return the home and the ended run."""
        if repr(work) not in self._used:
            self._rehearse(work)
        # An import's plan touches no file.
        measure = measure if f"{step} {measure}" in self._used[repr(work)] else "seconds"
        after = share * self._used[repr(work)][f"{step} {measure}"]
        for _ in range(8):
            home = self.home(path)
            run = Run(home, work, Conditions(self.pipeline.steps, Moment(step, measure, after), fault)).wait()
            if run.struck_at:
                return home, run
            # This time the step was quicker, and over before the moment came.
            assert run.exit_code == 0, run.said
            after = min(after, run.notes["used"].get(f"{step} {measure}", 0)) * 0.9
        raise AssertionError(f"No fault could be placed in {step}.")

    def check_sound(self, home):
        contents = Contents(home)
        contents.check_keeps(self._before)
        contents.check_deletions(self.pipeline.truly_deleted)
        return contents

    def check_recovers(self, home, work, notes=None):
        """The store is sound as the fault left it, and doing `work` makes it that of an undisturbed run."""
        left = self.check_sound(home)
        Run(home, work, notes=notes).succeed()
        if self.pipeline.next_run:
            Run(home, self.pipeline.next_run).succeed()
        self.check_complete(home).check_keeps(left)

    def check_complete(self, home):
        contents = self.check_sound(home)
        contents.check_same(self._expected)
        if Batch.unfinished(home):
            Run(home, much_later).succeed()
            assert not Batch.unfinished(home)
            self.check_sound(home).check_same(self._expected)
        return contents

    def _rehearse(self, work):
        home = self.home(self._folder / "undisturbed")
        self._used[repr(work)] = Run(home, work, Conditions(self.pipeline.steps)).succeed().notes["used"]
        return home
