using System.Diagnostics;
using System.Reflection;

namespace Ocelli.Tests;

internal static class PackageTests
{
    private static string NativeFolder => Path.Combine(Directory.GetDirectories(Path.Combine(AppContext.BaseDirectory, "runtimes")).Single(), "native");

    public static void TheLibraryAndTheEngineAreThePackages()
    {
        var engine = OcelliRuntime.FindEngines().GetProperty("engines").EnumerateArray().Single(one => one.Text("backend") == "onnx");
        Equal("ocelli's folder", engine.Text("origin"));
        Equal(NativeFolder, Path.GetDirectoryName(engine.Text("library")));

        using var process = Process.GetCurrentProcess();
        var library = process.Modules.Cast<ProcessModule>().Single(module => module.ModuleName is "ocelli.dll" || module.ModuleName.StartsWith("libocelli", StringComparison.Ordinal));
        Equal(NativeFolder, Path.GetDirectoryName(library.FileName));
    }

    public static void ItHasOneEngineAndTheLicences()
    {
        Has("Apache License", File.ReadAllText($"{NativeFolder}/ocelli.LICENSE"));
        Has("MIT License", File.ReadAllText($"{NativeFolder}/onnxruntime.LICENSE"));
        Same([], Directory.GetFiles(NativeFolder, "*openvino*"));
    }

    public static void ItsVersionIsTheLibrarys() =>
        Equal(OcelliRuntime.Version, typeof(Model).Assembly.GetCustomAttribute<AssemblyInformationalVersionAttribute>()!.InformationalVersion.Split('+')[0]);

    public static void EnumsHaveTheHeadersNumbers()
    {
        string[] header = [.. File.ReadLines("include/ocelli.h").Select(line => line.Trim())];
        void Compare<T>(string prefix)
            where T : struct, Enum => Same(
                header.Where(line => line.StartsWith(prefix, StringComparison.Ordinal)).Select(line => line[prefix.Length..].Replace("_", "")),
                Enum.GetValues<T>().Select(value => $"{value} = {value:D},".ToUpperInvariant()).Where(line => !line.Contains('-')));
        Compare<ErrorCode>("OCELLI_ERROR_");
        Compare<FinishReason>("OCELLI_FINISH_");
        Compare<LoadTask>("OCELLI_TASK_");
        Compare<LogSeverity>("OCELLI_LOG_");
        Compare<OutputState>("OCELLI_OUTPUT_");
        Compare<PixelFormat>("OCELLI_PIXELS_");
        Compare<Role>("OCELLI_ROLE_");
        Compare<YuvMatrix>("OCELLI_MATRIX_");
        Compare<YuvRange>("OCELLI_RANGE_");
    }
}
