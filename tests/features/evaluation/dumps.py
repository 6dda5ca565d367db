"""Small Stack Exchange dumps, the quickest way to a complete crawl."""

import csv
from datetime import timedelta

from tests.features.imports.importing import run_import
from tests.support import NOON


def import_site(home, name, threads, likes=None, advertised=None, first_at=NOON):
    """A post a day, each with its list of commenters. An empty name is nobody."""
    folder = home.folder("dumps", name)
    posts = [["Id", "PostTypeId", "CreationDate", "Score", "CommentCount"]]
    comments = [["Id", "PostId", "CreationDate", "Score", "UserId"]]
    for number, users in enumerate(threads):
        at = (first_at + timedelta(days=number)).isoformat()
        count = advertised[number] if advertised else len(users)
        posts.append([number + 1, 1, at, likes[number] if likes else 0, count])
        comments += [[len(comments) + n, number + 1, at, 0, user] for n, user in enumerate(users)]
    for file, rows in (("Posts.csv", posts), ("Comments.csv", comments)):
        with (folder / file).open("w", newline="", encoding="utf-8") as stream:
            csv.writer(stream).writerows(rows)
    run_import(home, "stackexchange", folder)
