namespace Ocelli;

/// <summary>A failure that ocelli reports. Its message gives the cause and the remedy.</summary>
public sealed class OcelliException : Exception
{
    /// <summary>Makes an exception, as a test's stand-in for a model might.</summary>
    public OcelliException(ErrorCode code, string message, Exception? innerException = null)
        : base(message, innerException) => Code = code;

    /// <summary>What went wrong.</summary>
    public ErrorCode Code { get; }

    /// <summary>The answer as far as it got, if one had been started.</summary>
    public Answer? Answer { get; internal set; }
}

/// <summary>What went wrong. Positive codes are those of the C library, and later releases may add more.</summary>
public enum ErrorCode
{
    /// <summary>The type's converter refused the answer's text.</summary>
    UnreadableAnswer = -2,

    /// <summary>An answer that was to be a typed value was cut short, as by the token limit.</summary>
    IncompleteAnswer = -1,

    /// <summary>An argument, option or message list is not valid.</summary>
    InvalidArgument = 1,

    /// <summary>A picture is damaged or in a format that cannot be read.</summary>
    InvalidImage = 2,

    /// <summary>A schema, regular expression or grammar cannot be enforced.</summary>
    InvalidConstraint = 3,

    /// <summary>The prompt does not fit the model's context.</summary>
    ContextOverflow = 4,

    /// <summary>An input is larger than a stated limit.</summary>
    LimitExceeded = 5,

    /// <summary>No such folder, and no such model on the hub or in its cache.</summary>
    ModelNotFound = 6,

    /// <summary>The model is of a type, layout or format version that this build cannot run.</summary>
    UnsupportedModel = 7,

    /// <summary>A model's files are incomplete or damaged.</summary>
    InvalidModel = 8,

    /// <summary>A download failed or was refused.</summary>
    Download = 9,

    /// <summary>No usable ONNX Runtime or OpenVINO library was found.</summary>
    EngineNotFound = 10,

    /// <summary>The device is missing, or cannot run the model.</summary>
    DeviceUnavailable = 11,

    /// <summary>The engine failed while loading or running a graph.</summary>
    Engine = 12,

    /// <summary>A file could not be read or written.</summary>
    IO = 13,

    /// <summary>Another call is using the handle, or the session is still answering.</summary>
    Busy = 14,

    /// <summary>A fault in ocelli itself.</summary>
    Internal = 15,

    /// <summary>The call was cancelled. It is the cause inside an <see cref="OperationCanceledException"/>.</summary>
    Cancelled = 16,

    /// <summary>The request's <see cref="GenerationOptions.Timeout"/> was up.</summary>
    DeadlineExceeded = 17,

    /// <summary>The handle or the engine is from before fork(), and this is the child.</summary>
    Forked = 18,

    /// <summary>The model wrote a value that cannot be made to fit the constraint, such as 31 February.</summary>
    InvalidAnswer = 19,
}
