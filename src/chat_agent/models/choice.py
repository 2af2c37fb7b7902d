"""Which model answers a run, with which prompt and temperature."""

import threading
import time
from typing import Any

from cachetools import LRUCache
from langchain.agents.middleware import ModelRequest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage
from langchain_openai.chat_models.base import BaseChatOpenAI

from chat_agent.common.sync_async import Proceed, StepMiddleware, Steps, blocking
from chat_agent.context import option
from chat_agent.models import endpoint
from chat_agent.models.chat import ChatEndpoint
from chat_agent.models.errors import ModelError
from chat_agent.settings import Settings

_WINDOW_SECONDS = 120


class _NotChosen(BaseChatModel):
    """Holds the model's place in `create_agent`: choosing one may need the network."""

    @property
    def _llm_type(self) -> str:
        return "not-chosen"

    def _generate(self, *args: Any, **kwargs: Any) -> Any:
        raise ModelError("ModelChoice must be among the agent's middleware.")


class Models:
    """The models of the configured endpoint, each made when it is first asked for. Blocking."""

    def __init__(self, settings: Settings, given: BaseChatModel | None = None) -> None:
        self.initial = given or _NotChosen()
        self._settings = settings
        self._given = given
        self._endpoint = endpoint.configured(settings)
        self._default = settings.model if self._endpoint else None
        self._models: LRUCache[str, ChatEndpoint] = LRUCache(32)
        self._ask_window_at: LRUCache[str, float] = LRUCache(32)
        self._lock = threading.Lock()

    def chat(self, name: str | None = None) -> BaseChatModel:
        if self._given:
            return self._given
        with self._lock:
            if self._endpoint is None:
                from chat_agent.models.local.server import serve

                self._endpoint = serve(self._settings.local_model)
            if not name:
                name = self._default = self._default or self._endpoint.default_model()
            if name not in self._models:
                timeout = self._settings.timeout
                self._models[name] = ChatEndpoint.at(self._endpoint, name, timeout=timeout)
            model = self._models[name]
            if model.profile is None or time.monotonic() >= self._ask_window_at.get(name, 0):
                window = self._endpoint.window(name)
                # LangChain's own profile goes by the model's name, which a proxy may reuse.
                model.profile = {"max_input_tokens": window.tokens} if window.tokens else {}
                self._ask_window_at[name] = time.monotonic() + _WINDOW_SECONDS * window.settled
            return model

    def utility(self) -> BaseChatModel | None:
        """The model for summaries and titles, if the settings name one."""
        name = self._settings.utility_model
        return self.chat(name) if name and not self._given else None


class ModelChoice(StepMiddleware):
    """Applies the run's context."""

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
        prompts = [self._settings.system_prompt, option(request.runtime, "system_prompt")]
        system = SystemMessage("\n\n".join(dict.fromkeys(filter(None, prompts))))
        request = request.override(model=model, model_settings=arguments, system_message=system)
        return (yield proceed(request))
