"""Finding a moment inside a step of a run, by watching the stack. The product is not changed for it."""

import re
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import crowdtrace

STEPS = {
    "plan": re.compile(r"plan(_\w+)?|recover|fingerprint|find_same_import|_look_up"),
    "collect": re.compile(r"collect(_\w+)?|stage_posts|_fill|finish_collecting"),
    "audit": re.compile(r"audit"),
    "publish": re.compile(r"publish"),
}
_IMPORTERS = ("stage_posts", "_fill")
_FILE_EVENTS = {"open", "os.rename", "os.remove", "os.utime", "shutil.rmtree", "sqlite3.connect"}
_LIBRARY = str(Path(crowdtrace.__file__).parent)


@dataclass(frozen=True)
class Moment:
    step: str
    # "seconds" of processor time reach into DuckDB's commits; "files" touched, the gaps between two writes.
    measure: str
    # How much of the measure the step has used up by then.
    after: float


class Watcher:
    """Measures each step of the calling thread, and calls `strike` with the place where `moment` finds it."""

    def __init__(self, home, steps, moment, strike):
        self.used = Counter()
        self._home, self._steps, self._moment, self._strike = str(home), steps, moment, strike
        self._thread = threading.get_ident()
        sys.addaudithook(self._note_file)
        threading.Thread(target=self._note_time, daemon=True).start()

    def _note_file(self, event, arguments):
        if event in _FILE_EVENTS and threading.get_ident() == self._thread:
            path = str(arguments[0])
            if path.startswith(self._home) and "/locks/" not in path:
                self._add("files", 1, sys._getframe())

    def _note_time(self):
        last = time.process_time()
        while True:
            time.sleep(0.002)
            now = time.process_time()
            self._add("seconds", now - last, sys._current_frames().get(self._thread))
            last = now

    def _add(self, measure, amount, frame):
        ours = []
        while frame:
            if frame.f_code.co_filename.startswith(_LIBRARY):
                ours.append(frame)
            frame = frame.f_back
        names = [frame.f_code.co_name for frame in reversed(ours)]
        # An import collects within its plan.
        names = [name for name in names if name in _IMPORTERS] or names
        step = next(
            (step for name in names for step, own in self._steps.items() if own.fullmatch(name)), None
        )
        if step:
            self.used[f"{step} {measure}"] += amount
            moment = self._moment
            due = moment and (moment.step, moment.measure) == (step, measure)
            if due and self.used[f"{step} {measure}"] > moment.after:
                self._moment = None
                self._strike(f"{ours[0].f_code.co_filename.removeprefix(_LIBRARY)}:{ours[0].f_lineno}")
