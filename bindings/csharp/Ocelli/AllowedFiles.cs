namespace Ocelli;

/// <summary>Which files JSON messages may name. Whoever writes the messages can have the model describe those files.</summary>
public sealed class AllowedFiles
{
    private AllowedFiles(uint access, string folder) => (Access, Folder) = (access, folder ?? throw new ArgumentNullException(nameof(folder)));

    /// <summary>Pictures must be inside the JSON.</summary>
    public static AllowedFiles None { get; } = new(0, "");

    /// <summary>An <c>ocelli_file_access</c>.</summary>
    internal uint Access { get; }

    internal string Folder { get; }

    /// <summary>Those inside a folder. No link may lead out of it.</summary>
    /// <param name="folder">Where relative paths start. An empty name is the working folder.</param>
    public static AllowedFiles Within(string folder) => new(1, folder);

    /// <summary>Any that the process can read.</summary>
    /// <inheritdoc cref="Within" path="/param"/>
    public static AllowedFiles Any(string folder = "") => new(2, folder);
}
