"""Which model answers a run, with which prompt and temperature."""

import threading
import time
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache
from langchain.agents.middleware import ModelRequest
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage
from langchain_openai.chat_models.base import BaseChatOpenAI

from chat_agent.common.sync_async import Proceed, StepMiddleware, Steps, blocking
from chat_agent.context import option
from chat_agent.models.chat import ChatEndpoint
from chat_agent.models.embeddings import configured_embeddings
from chat_agent.models.endpoint import Endpoint, configured
from chat_agent.models.errors import ModelError
from chat_agent.models.local.server import local_model, serve
from chat_agent.settings import Settings

_WINDOW_SECONDS = 120


class _NotChosen(BaseChatModel):
    """Holds the model's place in `create_agent`: choosing one may need the network."""

    @property
    def _llm_type(self) -> str:
        return "not-chosen"

    def _generate(self, *args: Any, **kwargs: Any) -> Any:
        raise ModelError("ModelChoice must be among the agent's middleware.")


@dataclass
class _Slot:
    """One model, with the lock under which it is made and its window is asked for."""

    model: ChatEndpoint | None = None
    ask_window_at: float = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


class Models:
    """Makes the configured endpoint's models, each when it is first asked for. Methods block.

    `given` is a model that replaces all of them. `initial` is the model to give `create_agent`.
    `download` is the progress of the local model's download, whichever `Models` started it.
    """

    def __init__(self, settings: Settings, given: BaseChatModel | None = None) -> None:
        self.initial = given or _NotChosen()
        self.download = local_model(settings.local_model).download
        self._settings = settings
        self._given = given
        self._endpoint = configured(settings)
        self._default_name = settings.model if self._endpoint else None
        self._default_name_lock = threading.Lock()
        self._slots: LRUCache[str, _Slot] = LRUCache(32)
        self._slots_lock = threading.Lock()

    def chat(self, name: str | None = None) -> BaseChatModel:
        """Return the model of this name, or the default one, with its window in its `profile`."""
        if self._given:
            return self._given
        endpoint = self._endpoint or serve(self._settings.local_model, self.download)
        name = name or self._default(endpoint)
        with self._slots_lock:
            slot = self._slots.setdefault(name, _Slot())
        # Asking for a window can take seconds, which must not delay the users of other models.
        with slot.lock:
            if slot.model is None:
                slot.model = ChatEndpoint.at(endpoint, name, timeout=self._settings.timeout)
            if time.monotonic() >= slot.ask_window_at:
                window = endpoint.window(name)
                # LangChain's own profile goes by the model's name, which a proxy may reuse.
                slot.model.profile = {"max_input_tokens": window.tokens} if window.tokens else {}
                slot.ask_window_at = time.monotonic() + _WINDOW_SECONDS * window.settled
            return slot.model

    def utility(self) -> BaseChatModel | None:
        """Return the model for summaries and titles, if the settings name one."""
        name = self._settings.utility_model
        return self.chat(name) if name and not self._given else None

    def embeddings(self) -> Embeddings | None:
        """Return the embedding model, if the settings name one. This does not wait for it."""
        embeddings = configured_embeddings(self._settings)
        if load_soon := getattr(embeddings, "load_soon", None):
            load_soon()
        return embeddings

    def _default(self, endpoint: Endpoint) -> str:
        with self._default_name_lock:
            self._default_name = self._default_name or endpoint.default_model()
            return self._default_name


class ModelChoice(StepMiddleware):
    """Applies the run's `model`, `temperature` and `system_prompt` options to the request."""

    def __init__(self, models: Models, settings: Settings) -> None:
        self._models = models
        self._settings = settings

    def _steps(self, request: ModelRequest[Any], proceed: Proceed) -> Steps[Any]:
        name = option(request.runtime, "model")
        if refusal := self._settings.model_refusal(name):
            raise ModelError(refusal)
        model = yield blocking(self._models.chat, name)
        arguments = dict(request.model_settings)
        if name and isinstance(model, BaseChatOpenAI) and model.model_name != name:
            arguments["model"] = name
        if (temperature := option(request.runtime, "temperature")) is not None:
            arguments["temperature"] = temperature
        system = _extended(request.system_message, option(request.runtime, "system_prompt"))
        request = request.override(model=model, model_settings=arguments, system_message=system)
        return (yield proceed(request))


def _extended(system: SystemMessage | None, addition: str | None) -> SystemMessage | None:
    """Append the run's instructions to the system message, unless they only repeat it."""
    base = system.text if system else ""
    if not addition or addition == base:
        return system
    return SystemMessage(f"{base}\n\n{addition}" if base else addition)
