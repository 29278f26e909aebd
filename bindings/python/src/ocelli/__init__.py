"""Ask a vision-language model about pictures, on your own machine, and get typed values back.

model = ocelli.Model("HuggingFaceTB/SmolVLM-256M-Instruct")
model.generate("What is this?", images=["a.jpg"]).text
model.extract(Receipt, "receipt.pdf").value
"""

from ._batch import Batch
from ._cancel import Cancel
from ._errors import (
    BusyError,
    CancelledError,
    ContextOverflowError,
    DeadlineExceededError,
    DeviceUnavailableError,
    DownloadError,
    EngineError,
    EngineNotFoundError,
    ForkedError,
    InternalError,
    InvalidAnswerError,
    InvalidArgumentError,
    InvalidConstraintError,
    InvalidImageError,
    InvalidModelError,
    IoError,
    LimitExceededError,
    ModelNotFoundError,
    OcelliError,
    UnsupportedModelError,
)
from ._generation import AsyncStream, Stream
from ._image import Image, Picture
from ._loading import ModelOptions, aprepare, engines, inspect, limit, prepare, set_limit, version
from ._messages import Message, Prompt
from ._model import Model, Session
from ._options import GenerationOptions, LoadOptions
from ._progress import Progress
from ._request import RequestOptions
from ._results import (
    Answer,
    AnswerWarning,
    Beam,
    ChoiceScores,
    Delta,
    Embeddings,
    Extraction,
    Field,
    Logprob,
    Timings,
    Usage,
)
from ._sampler import Sampler, Vocabulary
from ._schema import Schema, json_schema, parse
from ._tools import Tool, ToolCall
from ._video import Clip, Video

__all__ = [
    "Answer",
    "AnswerWarning",
    "AsyncStream",
    "Batch",
    "Beam",
    "BusyError",
    "Cancel",
    "CancelledError",
    "ChoiceScores",
    "Clip",
    "ContextOverflowError",
    "DeadlineExceededError",
    "Delta",
    "DeviceUnavailableError",
    "DownloadError",
    "Embeddings",
    "EngineError",
    "EngineNotFoundError",
    "Extraction",
    "Field",
    "ForkedError",
    "GenerationOptions",
    "Image",
    "InternalError",
    "InvalidAnswerError",
    "InvalidArgumentError",
    "InvalidConstraintError",
    "InvalidImageError",
    "InvalidModelError",
    "IoError",
    "LimitExceededError",
    "LoadOptions",
    "Logprob",
    "Message",
    "Model",
    "ModelNotFoundError",
    "ModelOptions",
    "OcelliError",
    "Picture",
    "Progress",
    "Prompt",
    "RequestOptions",
    "Sampler",
    "Schema",
    "Session",
    "Stream",
    "Timings",
    "Tool",
    "ToolCall",
    "UnsupportedModelError",
    "Usage",
    "Video",
    "Vocabulary",
    "aprepare",
    "engines",
    "inspect",
    "json_schema",
    "limit",
    "parse",
    "prepare",
    "set_limit",
    "version",
]
