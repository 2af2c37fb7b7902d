"""Asking labelled questions of a stored conversation, and scoring what reaches the model."""

from tests.support.agent import Thread
from tests.support.embeddings import settle

BUDGET = 4000


def loaded(graph, messages, **context):
    thread = Thread(graph, **context)
    graph.update_state(thread.config, {"messages": messages}, as_node="model")
    return thread


def scores(thread, endpoint, questions):
    """For each question, on a fork: its evidence's share in the request, and the request's size."""
    fork, results = thread.state.config, []
    # The first turn starts the indexing, which a real conversation would have done as it went.
    thread.graph.invoke({"messages": ["Hello"]}, fork, context=thread.context)
    settle(None)
    for question in questions:
        thread.graph.invoke({"messages": [question.text]}, fork, context=thread.context)
        results.append((question.found_in(endpoint.prompt), endpoint.prompt_tokens))
    return results


def mean_score(results):
    return sum(found for found, tokens in results if tokens <= BUDGET) / len(results)
