using System.Runtime.InteropServices;

namespace Ocelli.Interop;

/// <summary>The functions of ocelli.h. Token ids are signed here: a negative one is an id that no model has.</summary>
internal static unsafe partial class Native
{
    private const string Library = "ocelli";

    [LibraryImport(Library)]
    public static partial nint ocelli_version();

    [LibraryImport(Library)]
    public static partial nint ocelli_options_names();

    [LibraryImport(Library)]
    public static partial ErrorCode ocelli_error_code(ErrorHandle error);

    [LibraryImport(Library)]
    public static partial nint ocelli_error_message(ErrorHandle error);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_set_log_callback(
        LogSeverity level, delegate* unmanaged[Cdecl]<nint, LogSeverity, nint, nuint, void> callback, nint userData);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_cancel_new(out CancelHandle cancel);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_cancel_trigger(CancelHandle cancel);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_options_new(out OptionsHandle options);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_options_set_string(
        OptionsHandle options, ReadOnlySpan<byte> name, nuint nameLength, ReadOnlySpan<byte> value, nuint valueLength);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_options_set_json(
        OptionsHandle options, ReadOnlySpan<byte> name, nuint nameLength, ReadOnlySpan<byte> json, nuint jsonLength);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_options_set_cancel(OptionsHandle options, CancelHandle cancel);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_options_set_progress_callback(
        OptionsHandle options, delegate* unmanaged[Cdecl]<nint, LoadTask, nint, nuint, ulong, ulong, void> callback, nint userData);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_image_from_bytes(
        ReadOnlySpan<byte> bytes, nuint bytesLength, out ImageHandle image);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_image_open(
        ReadOnlySpan<byte> path, nuint pathLength, out ImageHandle image);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_image_from_pixels(
        PixelFormat format, uint width, uint height, ReadOnlySpan<byte> pixels, nuint pixelsLength, nuint stride, out ImageHandle image);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_image_from_planes(
        PixelFormat format, uint width, uint height, ReadOnlySpan<byte> luma, nuint lumaLength, nuint lumaStride,
        ReadOnlySpan<byte> chroma, nuint chromaLength, nuint chromaStride, out ImageHandle image);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_image_from_yuv(
        PixelFormat format, YuvMatrix matrix, YuvRange range, uint width, uint height,
        ReadOnlySpan<byte> first, nuint firstLength, nuint firstStride,
        ReadOnlySpan<byte> second, nuint secondLength, nuint secondStride,
        ReadOnlySpan<byte> third, nuint thirdLength, nuint thirdStride, out ImageHandle image);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_image_page_count(ImageHandle image, out nuint count);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_image_page(ImageHandle image, nuint index, out ImageHandle page);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_image_size(ImageHandle image, out uint width, out uint height);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_video_from_frames(
        ReadOnlySpan<nint> frames, ReadOnlySpan<double> times, nuint count, out VideoHandle video);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_video_from_bytes(ReadOnlySpan<byte> bytes, nuint bytesLength, out VideoHandle video);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_video_open(ReadOnlySpan<byte> path, nuint pathLength, out VideoHandle video);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_video_with_duration(VideoHandle video, double seconds, out VideoHandle changed);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_video_window(VideoHandle video, double start, double end, out VideoHandle window);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_video_frame_count(VideoHandle video, out nuint count);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_video_times(VideoHandle video, out nint times);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_video_duration(VideoHandle video, out double seconds);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_messages_new(out MessagesHandle messages);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_messages_begin_turn(MessagesHandle messages, Role role);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_messages_add_text(
        MessagesHandle messages, ReadOnlySpan<byte> text, nuint textLength);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_messages_add_image(MessagesHandle messages, ImageHandle image);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_messages_add_video(MessagesHandle messages, VideoHandle video);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_messages_add_reasoning(MessagesHandle messages, ReadOnlySpan<byte> text, nuint textLength);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_messages_add_tool_call(
        MessagesHandle messages, ReadOnlySpan<byte> id, nuint idLength, ReadOnlySpan<byte> name, nuint nameLength,
        ReadOnlySpan<byte> arguments, nuint argumentsLength);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_messages_begin_tool_result(MessagesHandle messages, ReadOnlySpan<byte> callId, nuint callIdLength);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_messages_add_json(
        MessagesHandle messages, ReadOnlySpan<byte> json, nuint jsonLength,
        uint files, ReadOnlySpan<byte> folder, nuint folderLength, OptionsHandle options);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_model_load(
        ReadOnlySpan<byte> name, nuint nameLength, OptionsHandle options, out ModelHandle model);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_model_info(ModelHandle model, out nint json, out nuint length);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_model_generate(
        ModelHandle model, MessagesHandle messages, OptionsHandle options, out GenerationHandle generation);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_model_count_tokens(
        ModelHandle model, MessagesHandle messages, OptionsHandle options, out nuint count);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_model_extract(
        ModelHandle model, MessagesHandle messages, OptionsHandle options, out ExtractionHandle extraction);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_extraction_json(ExtractionHandle extraction, out nint json, out nuint length);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_model_embed(
        ModelHandle model, MessagesHandle messages, OptionsHandle options, out EmbeddingsHandle embeddings);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_embeddings_read(EmbeddingsHandle embeddings, EmbeddingsView* view);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_session_new(ModelHandle model, out SessionHandle session);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_session_generate(
        SessionHandle session, MessagesHandle messages, OptionsHandle options, out GenerationHandle generation);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_session_continue(
        SessionHandle session, MessagesHandle messages, OptionsHandle options, out GenerationHandle generation);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_generation_next(
        GenerationHandle generation, out nint piece, out nuint length);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_generation_next_delta(GenerationHandle generation, DeltaView* delta);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_generation_tool_call(GenerationHandle generation, nuint index, ToolCallView* call);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_generation_json(
        GenerationHandle generation, out nint json, out nuint length);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_batch_new(SessionHandle session, out BatchHandle batch);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_batch_keep_prefixes(BatchHandle batch, nuint requests);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_batch_add(
        BatchHandle batch, MessagesHandle messages, OptionsHandle options, out nuint index);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_batch_next(
        BatchHandle batch, out nuint index, out GenerationHandle generation);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_batch_next_piece(
        BatchHandle batch, out nuint index, out nint piece, out nuint length, out GenerationHandle generation);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_inspect(
        ReadOnlySpan<byte> name, nuint nameLength, MessagesHandle messages, OptionsHandle options, out ReportHandle report);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_set_limit(ReadOnlySpan<byte> name, nuint nameLength, ulong value);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_limit(ReadOnlySpan<byte> name, nuint nameLength, out ulong value);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_engines(OptionsHandle options, out ReportHandle report);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_report_json(ReportHandle report, out nint json, out nuint length);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_prepare(
        ReadOnlySpan<byte> name, nuint nameLength, ReadOnlySpan<byte> folder, nuint folderLength, OptionsHandle options);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_vocabulary_from_tokenizer_json(
        ReadOnlySpan<byte> json, nuint jsonLength, ReadOnlySpan<int> stopIds, nuint stopCount, out VocabularyHandle vocabulary);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_vocabulary_from_tokens(
        ReadOnlySpan<byte> bytes, ReadOnlySpan<nuint> lengths, nuint count,
        ReadOnlySpan<int> stopIds, nuint stopCount, out VocabularyHandle vocabulary);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_vocabulary_size(VocabularyHandle vocabulary, out nuint size);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_sampler_new(
        VocabularyHandle vocabulary, OptionsHandle options, ReadOnlySpan<int> promptIds, nuint promptCount,
        out SamplerHandle sampler);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_sampler_mask(SamplerHandle sampler, Span<uint> words, nuint count);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_sampler_apply_mask(SamplerHandle sampler, Span<float> logits, nuint count);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_sampler_sample(
        SamplerHandle sampler, ReadOnlySpan<float> logits, nuint count, out int id);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_sampler_accept(SamplerHandle sampler, int id);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_sampler_forced_tokens(
        SamplerHandle sampler, Span<int> ids, nuint capacity, out nuint count);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_sampler_state(SamplerHandle sampler, out OutputState state);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_sampler_rollback(SamplerHandle sampler, nuint count);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_sampler_reset(SamplerHandle sampler);

    [LibraryImport(Library)]
    public static partial ErrorHandle ocelli_sampler_clone(SamplerHandle sampler, out SamplerHandle copy);

    [LibraryImport(Library)]
    public static partial void ocelli_batch_free(nint batch);

    [LibraryImport(Library)]
    public static partial void ocelli_cancel_free(nint cancel);

    [LibraryImport(Library)]
    public static partial void ocelli_embeddings_free(nint embeddings);

    [LibraryImport(Library)]
    public static partial void ocelli_extraction_free(nint extraction);

    [LibraryImport(Library)]
    public static partial void ocelli_error_free(nint error);

    [LibraryImport(Library)]
    public static partial void ocelli_generation_free(nint generation);

    [LibraryImport(Library)]
    public static partial void ocelli_image_free(nint image);

    [LibraryImport(Library)]
    public static partial void ocelli_video_free(nint video);

    [LibraryImport(Library)]
    public static partial void ocelli_messages_free(nint messages);

    [LibraryImport(Library)]
    public static partial void ocelli_model_free(nint model);

    [LibraryImport(Library)]
    public static partial void ocelli_options_free(nint options);

    [LibraryImport(Library)]
    public static partial void ocelli_report_free(nint report);

    [LibraryImport(Library)]
    public static partial void ocelli_sampler_free(nint sampler);

    [LibraryImport(Library)]
    public static partial void ocelli_session_free(nint session);

    [LibraryImport(Library)]
    public static partial void ocelli_vocabulary_free(nint vocabulary);
}

[StructLayout(LayoutKind.Sequential)]
internal unsafe struct EmbeddingsView
{
    public nuint Size;
    public nuint Tokens;
    public int* TokenIds;
    public nuint Width;
    public float* Values;
    public nuint Axes;
    public long* Positions;
}

[StructLayout(LayoutKind.Sequential)]
internal struct DeltaView
{
    public nuint Size;
    public int HasEnded;
    public nint Reasoning;
    public nuint ReasoningLength;
    public nint Text;
    public nuint TextLength;
    public nuint FirstToolCall;
    public nuint ToolCallCount;
}

[StructLayout(LayoutKind.Sequential)]
internal struct ToolCallView
{
    public nuint Size;
    public nint Id;
    public nint Name;
    public nint Arguments;
    public nuint ArgumentsLength;
}
