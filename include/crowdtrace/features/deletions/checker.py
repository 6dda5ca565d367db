"""Direct lookups: of suspects, and of older posts."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from crowdtrace.features.deletions.account import WatchedAccount
from crowdtrace.features.deletions.suspicion import Finding, Suspicion
from crowdtrace.features.posts import Collecting, add_label_read, add_post, entry_for
from crowdtrace.net.errors import FetchError, HostTroubleError
from crowdtrace.pipeline.journal import Entry
from crowdtrace.platforms.lookup import DeletionLookup, Evidence, LookupResult
from crowdtrace.platforms.records import Post

# One author's host in trouble must not stop the round.
UNANSWERED = (FetchError, HostTroubleError)
_FAILURES_PER_ACCOUNT = 2
# A lookup, the account, the labels and its host's address; then each post's record and the proof of it.
# A takedown's signature, and the control of a presumption, cost two more for the group.
# With no host to ask: the account and the proof of access; then each post, and a repost's original.
REQUESTS_PER_GROUP, REQUESTS_PER_SUSPECT = 4, 2
_GROUP_SIZE = 25
_ONLY_A_COPY = "only a copy from another server is gone, and the post's home cannot be asked"


class MissingPostChecker:
    """Examines missing posts by how the platform answers for each post and for its account."""

    def __init__(self, collecting: Collecting, lookup: DeletionLookup, requests: float) -> None:
        self._collecting = collecting
        self._lookup = lookup
        self.feed_is_whole, self.examines_reposts = lookup.feed_is_whole, lookup.examines_reposts
        self._now = collecting.clock.moment
        self._save = collecting.journal.append
        # The requests left for suspects. A group reserves its cost first, as half a check settles nothing.
        self._requests = requests
        self._failures: Counter[str] = Counter()

    async def check_account(self, account: WatchedAccount, evidence: Evidence) -> bool:
        """Whether the account is there to be watched."""
        replies: Evidence = []
        status, entry = await self._lookup.account_status(account.id, replies, account.state), Entry()
        account.note_status(entry, status, replies, self._now())
        self._save(entry)
        evidence += replies
        return account.state == "active"

    async def examine(self, account: WatchedAccount) -> None:
        """Settle what can be settled of the account's due suspects. The rest wait for a later round."""
        while self._may_ask(account):
            waiting = [case for post_id, case in account.due.items() if post_id not in account.examined]
            waiting.sort(key=lambda case: case.turn)
            affordable = (self._requests - REQUESTS_PER_GROUP) / REQUESTS_PER_SUSPECT
            group = waiting[: int(max(min(_GROUP_SIZE, affordable), 0))]
            if not group:
                return
            self._requests -= REQUESTS_PER_GROUP + REQUESTS_PER_SUSPECT * len(group)
            for case in group:
                account.examined.add(account.due.pop(case.post_id).post_id)
            await self._examine(account, group)

    async def recheck(self, posts: list[dict[str, Any]], accounts: Mapping[str, WatchedAccount]) -> None:
        """Look up older posts. Those that are missing become suspects like any other."""
        asked_at = self._now()
        try:
            shown = await self._look_up([post["post_id"] for post in posts], [])
        except FetchError as error:
            self._collecting.report(f"a lookup of older posts: {error}")
            return
        entry, now = Entry(), self._now()
        for post in posts:
            account, post_id = accounts[post["account_id"]], post["post_id"]
            if post_id in shown.post_ids:
                account.seen(entry, post_id, now)
                entry.add(
                    "sightings",
                    {**account.key, "post_id": post_id, "kind": "listed", "observed_at": asked_at},
                )
            elif not account.suspect(entry, post_id, post["place"], post["last_seen_at"], now):
                case = account.suspicions[post_id]
                case.checked_at = now
                account.save(entry, case, now)
                if shown.hints.get(post_id, case.conclusion) != case.conclusion:
                    account.due[post_id] = case
        self._save(entry)
        # No poll would notice that a topic post's author has opted out.
        left_out = shown.post_ids - {post.post_id for post in shown.page.items}
        for account_id in {post["account_id"] for post in posts if post["post_id"] in left_out}:
            if accounts[account_id].by_topic and accounts[account_id].state == "active":
                await self.try_account(accounts[account_id])

    async def try_account(self, account: WatchedAccount) -> bool:
        """Check the account's status, and return whether there was an answer."""
        try:
            await self.check_account(account, [])
        except FetchError as error:
            self._collecting.report(f"a lookup for {account.id}: {error}")
            return False
        return True

    async def confirms_text(self, post: Post) -> bool:
        """Whether something better than a feed says that the post has this text now."""
        return False

    def _may_ask(self, account: WatchedAccount) -> bool:
        return account.state == "active" and self._failures[account.id] < _FAILURES_PER_ACCOUNT

    async def _examine(self, account: WatchedAccount, group: list[Suspicion]) -> None:
        waiting = {case.post_id: case for case in group}
        evidence: dict[str, Evidence] = {post_id: [] for post_id in waiting}
        findings: dict[str, Finding] = {}
        about_account: Evidence = []
        try:
            for case in group:
                findings[case.post_id] = await self._find(case, evidence[case.post_id])
                if findings[case.post_id] == "present":
                    self._note(account, waiting.pop(case.post_id), "present", evidence[case.post_id])
                    self._requests += REQUESTS_PER_SUSPECT - 1
                elif not self._lookup.is_original(case.post_id, account.id):
                    waiting.pop(case.post_id).note_problem(_ONLY_A_COPY, self._now())
                    self._save_case(account, case)
            if not waiting or await self._is_away(account, list(waiting.values()), about_account):
                return
            await self._lookup.prove_access(account.id, about_account)
        except UNANSWERED as error:
            for post_id, case in waiting.items():
                self._keep_refusal(account, case, str(error), evidence[post_id] + about_account)
            self._note_unanswered(account, list(waiting.values()), error)
            # There is one host, and one token, for all accounts.
            if isinstance(error, HostTroubleError):
                raise
            return
        for post_id, case in waiting.items():
            if not (self.feed_is_whole or case.finding):
                # This feed omits existing posts, so an earlier omission does not date the deletion.
                case.first_missing_at = None
            self._note(account, case, findings[post_id], evidence[post_id] + about_account)

    async def _find(self, case: Suspicion, evidence: Evidence) -> Finding:
        shown = await self._look_up([case.post_id], evidence)
        if case.post_id not in shown.post_ids:
            return "repost not found" if case.original_id else shown.absence(case.post_id)
        if case.original_id and not (await self._look_up([case.original_id], evidence, keep=set())).post_ids:
            return "original gone"
        return "present"

    async def _is_away(self, account: WatchedAccount, cases: list[Suspicion], evidence: Evidence) -> bool:
        """Ask after the lookups, so that an account which has just gone is not taken for its posts."""
        if await self.check_account(account, evidence):
            return False
        account.postpone(entry := Entry(), cases, self._now())
        self._save(entry)
        return True

    async def _look_up(
        self, post_ids: list[str], evidence: Evidence, keep: set[str] | None = None
    ) -> LookupResult:
        """The posts that the platform shows are stored, or those in `keep`."""
        asked_at = self._now()
        shown = await self._lookup.look_up(post_ids, evidence)
        entry = entry_for(shown.page, "posts", "a lookup")
        for post in shown.page.items:
            if post.post_id in (post_ids if keep is None else keep):
                add_post(entry, self._collecting.job.source.platform, post.author_id, post, asked_at)
        add_label_read(entry, self._collecting.job.source.platform, shown.page.label_read, asked_at)
        self._save(entry)
        return shown

    def _note(
        self,
        account: WatchedAccount,
        case: Suspicion,
        finding: Finding,
        evidence: Evidence,
        lifted: bool = False,
        keep: bool = False,
    ) -> None:
        entry, now = Entry(), self._now()
        account.answered.add(case.post_id)
        if case.take(finding, now, lifted) or keep:
            account.keep_lookup(entry, case, finding, evidence, now)
        account.save(entry, case, now)
        self._save(entry)

    def _keep_refusal(
        self, account: WatchedAccount, case: Suspicion, problem: str, replies: Evidence
    ) -> None:
        """Keep the replies that show why a post has no verdict. A repeated refusal is kept once."""
        if replies and problem != case.problem:
            account.keep_lookup(entry := Entry(), case, "unanswered", replies, self._now())
            self._save(entry)

    def _note_unanswered(self, account: WatchedAccount, cases: list[Suspicion], error: Exception) -> None:
        self._failures[account.id] += 1
        self._collecting.report(f"a lookup for {account.id}: {error}")
        for case in cases:
            case.note_problem(str(error), self._now())
            self._save_case(account, case)

    def _save_case(self, account: WatchedAccount, case: Suspicion) -> None:
        account.save(entry := Entry(), case, self._now())
        self._save(entry)
