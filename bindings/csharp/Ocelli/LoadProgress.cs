namespace Ocelli;

/// <summary>How far a slow part of loading has come. A task's last report has all of its units done.</summary>
/// <param name="Task">What is being done.</param>
/// <param name="Name">The file or the graph.</param>
/// <param name="Done">The units so far.</param>
/// <param name="Total">The units in all.</param>
public readonly record struct LoadProgress(LoadTask Task, string Name, long Done, long Total);

/// <summary>A slow part of loading. Later releases may add tasks.</summary>
public enum LoadTask
{
    /// <summary>Fetching a file from the hub. The units are bytes.</summary>
    Download = 1,

    /// <summary>Writing a graph for an engine. The units are its operations.</summary>
    Prepare = 2,
}
