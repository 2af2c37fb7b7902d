"""Gathering a prompt's parts from the transcript and the store. Every call blocks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from langchain_core.messages import AIMessage, AnyMessage

from chat_agent.context import current_thread
from chat_agent.memory import summary
from chat_agent.memory.budget import RecentTurns, choose_recent_turns
from chat_agent.memory.cache import Cache
from chat_agent.memory.prompt import Parts
from chat_agent.memory.recall import quoting
from chat_agent.memory.recall.index import Index, Passage, PassageSource, search
from chat_agent.memory.recall.terms import query_terms
from chat_agent.memory.tokens import clip, count
from chat_agent.memory.transcript import Entry, Transcript
from chat_agent.memory.user.facts import Facts
from chat_agent.memory.user.shared import SharedIndex, share
from chat_agent.memory.user.store import UserMemoryStore
from chat_agent.messages.content import text_of
from chat_agent.messages.notes import now, read_notes
from chat_agent.models.errors import ModelError

_CACHE_BYTES = 256 * 2**20
_LONGEST_QUERY = 2000
_SEARCH_TOKENS = 1000


@dataclass
class ThisThread:
    """Offers the current thread's messages, at the positions asked for, as a `PassageSource`."""

    index: Index
    wants_position: Callable[[int], bool]
    suggested: Sequence[Passage] = ()

    def allows(self, passage: Passage) -> bool:
        """Whether the passage's message is at a wanted position."""
        return self.wants_position(passage.position)


@dataclass
class OtherConversations:
    """Offers what the user has shared from other threads, as a `PassageSource`."""

    index: Index
    this_thread: str | None
    facts: Facts
    suggested: Sequence[Passage] = ()

    def allows(self, passage: Passage) -> bool:
        """Whether the passage is from another thread, and gives away no forgotten fact."""
        return passage.source != self.this_thread and not self.facts.hides(passage, self.index)


class PromptSources:
    """Gathers a prompt's parts, and caches the indexes of threads and of users."""

    def __init__(self) -> None:
        self._transcripts = Cache(Transcript, _CACHE_BYTES)
        self._shared = Cache(SharedIndex, _CACHE_BYTES)

    @contextmanager
    def transcript(self, messages: Sequence[AnyMessage]) -> Iterator[Transcript]:
        """Lock and yield this thread's `Transcript`, in line with the messages."""
        with self._transcripts.use(current_thread() or messages[0].id) as transcript:
            transcript.sync(messages)
            yield transcript

    def parts(
        self,
        messages: Sequence[AnyMessage],
        system: str,
        tool_tokens: int,
        user_memory: UserMemoryStore | None,
        extra_sources: Sequence[PassageSource],
        budget: int,
    ) -> tuple[Parts, bool]:
        """Gather the parts, and say whether the summary among them is due to be rewritten."""
        if tool_tokens > budget * 2 // 3:
            raise ModelError(
                f"The tools' schemas take {tool_tokens} of the prompt's {budget} tokens; "
                "use fewer tools, or raise CHAT_AGENT_CONTEXT_TOKENS or the model's window."
            )
        facts = Facts(user_memory) if user_memory else None
        with self.transcript(messages) as transcript, ExitStack() as stack:
            entries = list(transcript.entries)
            instructions = clip(_instructions(system, transcript), (budget - tool_tokens) // 2)
            facts_text = clip(facts.as_prompt(), (budget - tool_tokens) // 4) if facts else ""
            fixed = tool_tokens + count(instructions) + count(facts_text)
            looks_elsewhere = bool(user_memory or extra_sources)
            recent = choose_recent_turns(entries, budget, fixed, recalls=looks_elsewhere)
            parts = Parts(budget, entries, instructions, facts_text, tool_tokens, recent)

            sources: list[PassageSource] = []
            if not recent.holds_all(entries):
                sources.append(_left_out_of(recent, transcript))
            if user_memory and facts:
                others = stack.enter_context(self._other_conversations(user_memory, facts))
                sources.append(others)
                for call_id, query in _searches(entries):
                    parts.found_elsewhere[call_id] = search([others], _query(query))
            sources += extra_sources
            if sources:
                parts.ranked = search(sources, _question(entries))

            parts.summary = summary.latest(transcript)
            return parts, summary.is_due(transcript, parts.summary, recent.start, budget)

    @contextmanager
    def _other_conversations(
        self, user_memory: UserMemoryStore, facts: Facts
    ) -> Iterator[OtherConversations]:
        with self._shared.use((id(user_memory.store), user_memory.user_hash)) as shared:
            shared.refresh(user_memory)
            yield OtherConversations(shared.index, current_thread(), facts)

    def search(self, query: str, messages: Sequence[AnyMessage]) -> str:
        """Search this thread for the `search_history` tool, and quote what is found."""
        with self.transcript(messages) as transcript:
            last = transcript.entries[-1]
            # The question itself is left out, unless it is so long that it may have been clipped.
            asked = last.turn if transcript.entries[last.turn].tokens < 400 else None
            ranked = search([ThisThread(transcript.index(), lambda at: at != asked)], _query(query))
        found = quoting.quote(quoting.select(ranked, _SEARCH_TOKENS), now())
        return found or "Nothing in this conversation has those words."

    def summary_failed(self, messages: Sequence[AnyMessage], start: int) -> None:
        """Count a failure to summarise the messages before `start`."""
        with self.transcript(messages) as transcript:
            at = transcript.entries[start].before
            last_at, failures = transcript.summary_failures
            transcript.summary_failures = (at, failures + 1 if at == last_at else 1)

    def share(
        self, messages: Sequence[AnyMessage], user_memory: UserMemoryStore, thread: str
    ) -> None:
        """Make the thread's shared turns available to the user's other conversations."""
        is_private = read_notes(messages[-1]).get("memory") == "thread"
        if is_private and user_memory.store.get(user_memory.threads, thread) is None:
            return
        with self.transcript(messages) as transcript:
            share(user_memory, thread, transcript.entries)

    def withdraw(
        self, messages: Sequence[AnyMessage], user_memory: UserMemoryStore, thread: str
    ) -> None:
        """Stop sharing what an edit or a fork has removed, since its reply may never come."""
        if (head := user_memory.store.get(user_memory.threads, thread)) and head.value["chunks"]:
            with self.transcript(messages) as transcript:
                share(user_memory, thread, transcript.entries[: transcript.entries[-1].turn])


def _left_out_of(recent: RecentTurns, transcript: Transcript) -> ThisThread:
    """Offer the earlier turns' messages that the prompt does not already hold whole."""
    turn = transcript.entries[-1].turn
    return ThisThread(transcript.index(), lambda at: at < turn and at not in recent.whole)


def _instructions(system: str, transcript: Transcript) -> str:
    texts = dict.fromkeys(
        text_of(entry.message.content).strip() for entry in transcript.instructions
    )
    given = f"\n\n{system.strip()}\n\n"
    return "\n\n".join(
        filter(None, [system.strip(), *(t for t in texts if f"\n\n{t}\n\n" not in given)])
    )


def _query(text: str) -> dict[str, float]:
    if len(text) > _LONGEST_QUERY:
        # With a long paste, the question is at its start or its end.
        text = f"{text[: _LONGEST_QUERY // 2]} {text[-_LONGEST_QUERY // 2 :]}"
    return query_terms(text, now().date())


def _question(entries: Sequence[Entry]) -> dict[str, float]:
    turn = entries[-1].turn
    query = _query(entries[turn].text)
    if sum(query.values()) < 2 and turn:
        # A short question such as "And hers?" needs the words of the one before it.
        before = _query(entries[entries[turn - 1].turn].text)
        query = {**{term: weight / 3 for term, weight in before.items()}, **query}
    return query


def _searches(entries: Sequence[Entry]) -> Iterator[tuple[str, str]]:
    """Yield the call id and query of each `search_history` call in the current turn."""
    for entry in entries[entries[-1].turn :]:
        if isinstance(entry.message, AIMessage):
            for call in entry.message.tool_calls:
                if call["name"] == "search_history":
                    yield call["id"] or "", str(call["args"].get("query", ""))
