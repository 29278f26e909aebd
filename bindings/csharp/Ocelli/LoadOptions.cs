using System.Diagnostics.CodeAnalysis;
using System.Text.Json.Nodes;
using System.Text.Json.Serialization;
using Ocelli.Interop;

namespace Ocelli;

/// <summary>How a model is loaded. An option that is null has the library's default.</summary>
public sealed partial record LoadOptions
{
    /// <summary>The names that the library takes for loading.</summary>
    public static IReadOnlyList<string> Names => Settings.Names("loading");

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

    /// <summary>The decoder's weights in 4 to 6 bits.</summary>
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

    /// <summary>llama.cpp's files.</summary>
    [JsonStringEnumMemberName("gguf")]
    Gguf = 5,
}
