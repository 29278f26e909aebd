using System.Diagnostics.CodeAnalysis;
using System.Text.Json.Nodes;
using System.Text.Json.Serialization;
using Ocelli.Interop;

namespace Ocelli;

/// <summary>How a model is loaded. An option that is null has the library's default.</summary>
public sealed record LoadOptions
{
    /// <summary>The names that the library takes for loading.</summary>
    public static IReadOnlyList<string> Names => Settings.Names("loading");

    /// <summary>The engine.</summary>
    public Backend? Backend { get; init; }

    /// <summary>Such as <c>cpu</c>, ONNX Runtime's <c>cuda:1</c> or OpenVINO's <c>GPU</c>.</summary>
    public string? Device { get; init; }

    /// <summary>Another engine for the vision tower.</summary>
    public Backend? VisionBackend { get; init; }

    /// <summary>Another device for the vision tower.</summary>
    public string? VisionDevice { get; init; }

    /// <summary>How exactly weights are stored and arithmetic is done.</summary>
    public Precision? Precision { get; init; }

    /// <summary>Threads for each graph.</summary>
    public int? Threads { get; init; }

    /// <summary>How many requests run at once. The others wait in order.</summary>
    public int? MaxConcurrentRequests { get; init; }

    /// <summary>The budget for image features kept between requests. 0 keeps none.</summary>
    public long? FeatureCacheBytes { get; init; }

    /// <summary>Which of the model's files to run.</summary>
    public ModelLayout? Layout { get; init; }

    /// <summary>The suffix of the files to take from an ONNX export, such as <c>fp16</c>.</summary>
    public string? Variant { get; init; }

    /// <summary>ONNX Runtime's shared library, or its folder.</summary>
    public string? OnnxLibrary { get; init; }

    /// <summary>OpenVINO's C library, or its folder.</summary>
    [JsonPropertyName("openvino_library")]
    public string? OpenVinoLibrary { get; init; }

    /// <summary>ONNX Runtime's session settings (names with a dot) and provider options.</summary>
    public IReadOnlyDictionary<string, string>? OnnxProperties { get; init; }

    /// <summary>OpenVINO's properties.</summary>
    [JsonPropertyName("openvino_properties")]
    public IReadOnlyDictionary<string, string>? OpenVinoProperties { get; init; }

    /// <summary>Options by their names in the library, which go over the properties.</summary>
    [JsonIgnore]
    public IReadOnlyDictionary<string, JsonNode?>? ByName { get; init; }
}

/// <summary>An engine.</summary>
public enum Backend
{
    /// <summary>Goes by the model's files, the device and what is installed.</summary>
    [JsonStringEnumMemberName("auto")]
    Auto = 0,

    /// <summary>ONNX Runtime.</summary>
    [JsonStringEnumMemberName("onnx")]
    Onnx = 1,

    /// <summary>OpenVINO.</summary>
    [JsonStringEnumMemberName("openvino")]
    OpenVino = 2,
}

/// <summary>How exactly weights are stored and arithmetic is done.</summary>
public enum Precision
{
    /// <summary>32-bit floats.</summary>
    [JsonStringEnumMemberName("f32")]
    F32 = 1,

    /// <summary>8-bit weights.</summary>
    [JsonStringEnumMemberName("int8")]
    [SuppressMessage("Naming", "CA1720", Justification = "It is the option's value in every language.")]
    Int8 = 2,

    /// <summary>4-bit weights.</summary>
    [JsonStringEnumMemberName("int4")]
    Int4 = 3,
}

/// <summary>A kind of model files.</summary>
public enum ModelLayout
{
    /// <summary>The first of the others that the model has.</summary>
    [JsonStringEnumMemberName("auto")]
    Auto = 0,

    /// <summary>A folder that <see cref="Model.Prepare"/> wrote.</summary>
    [JsonStringEnumMemberName("prepared")]
    Prepared = 1,

    /// <summary>A checkpoint of transformers.</summary>
    [JsonStringEnumMemberName("safetensors")]
    Safetensors = 2,

    /// <summary>An ONNX export.</summary>
    [JsonStringEnumMemberName("onnx")]
    Onnx = 3,

    /// <summary>An OpenVINO export.</summary>
    [JsonStringEnumMemberName("openvino")]
    OpenVino = 4,
}
