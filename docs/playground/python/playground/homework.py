"""The calls of the Exercises tab."""

import contextlib
import io

from tinygrad_edu import exercises


def course():
    """The tracks, the exercises and the files of a homework folder."""
    fields = ("name", "track", "title", "text", "starter", "file")
    records = [{key: getattr(e, key) for key in fields} for e in exercises.EXERCISES.values()]
    files = {str(path): text for path, text in exercises.homework_files().items()}
    return {"tracks": dict(exercises.TRACKS), "exercises": records, "files": files}


def check(name, source):
    """Grade one answer. The start of what it printed follows the feedback."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        feedback = exercises.feedback(name, source)
    start = printed.getvalue()[:1000]
    text = feedback.text + (f"\n\nYour code printed:\n{start}" if start else "")
    return {"passed": feedback.passed, "text": text}
