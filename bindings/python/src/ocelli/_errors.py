"""An exception for each of the library's error codes."""

from typing import ClassVar


class OcelliError(Exception):
    """A failure. Its text names the cause and the remedy.

    `code` is the number in the C header, and `kind` is spelt as in the `error` of a row.
    """

    code: ClassVar[int] = 0
    kind: ClassVar[str] = "unknown"

    def to_dict(self) -> dict[str, str]:
        """As the `error` of a row of `ocelli extract` or `ocelli batch`."""
        return {"kind": self.kind, "message": str(self)}


class InvalidArgumentError(OcelliError, ValueError):
    """An argument, option or message list is not valid, or an object is closed."""

    code = 1
    kind = "invalid_argument"


class InvalidImageError(OcelliError, ValueError):
    """A picture is missing, damaged, or in a form that cannot be read."""

    code = 2
    kind = "invalid_image"


class InvalidConstraintError(OcelliError, ValueError):
    """A schema, type, regular expression or grammar cannot be enforced."""

    code = 3
    kind = "invalid_constraint"


class ContextOverflowError(OcelliError):
    """The prompt does not fit the model's context."""

    code = 4
    kind = "context_overflow"


class LimitExceededError(OcelliError):
    """An input is larger than a stated limit."""

    code = 5
    kind = "limit_exceeded"


class ModelNotFoundError(OcelliError):
    """No such folder, and no such model on the hub or in its cache."""

    code = 6
    kind = "model_not_found"


class UnsupportedModelError(OcelliError):
    """The model is of a type, layout or format version that this build cannot run."""

    code = 7
    kind = "unsupported_model"


class InvalidModelError(OcelliError):
    """A model's files are incomplete or damaged."""

    code = 8
    kind = "invalid_model"


class DownloadError(OcelliError):
    """A download failed or was refused."""

    code = 9
    kind = "download"


class EngineNotFoundError(OcelliError):
    """No usable ONNX Runtime or OpenVINO library was found."""

    code = 10
    kind = "engine_not_found"


class DeviceUnavailableError(OcelliError):
    """The device is missing, or cannot run the model."""

    code = 11
    kind = "device_unavailable"


class EngineError(OcelliError):
    """The engine failed while loading or running a graph."""

    code = 12
    kind = "engine"


class IoError(OcelliError):
    """A file other than a picture could not be read or written."""

    code = 13
    kind = "io"


class BusyError(OcelliError):
    """Another call is using the object, or the session is still answering."""

    code = 14
    kind = "busy"


class InternalError(OcelliError):
    """A fault in ocelli itself."""

    code = 15
    kind = "internal"


class CancelledError(OcelliError):
    """A `Cancel` ended the call. A cancelled answer has a finish reason instead."""

    code = 16
    kind = "cancelled"


class DeadlineExceededError(OcelliError, TimeoutError):
    """The request's `timeout_ms` was up."""

    code = 17
    kind = "deadline_exceeded"


class ForkedError(OcelliError):
    """The object or the engine is from before fork(), and this is the child."""

    code = 18
    kind = "forked"


class InvalidAnswerError(OcelliError):
    """What the model wrote cannot be made to fit the constraint or the type."""

    code = 19
    kind = "invalid_answer"


_BY_CODE = {error.code: error for error in OcelliError.__subclasses__()}


def error_for(code: int, message: str) -> OcelliError:
    """A later library may have codes that have no class here."""
    return _BY_CODE.get(code, OcelliError)(message)
