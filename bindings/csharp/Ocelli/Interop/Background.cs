namespace Ocelli.Interop;

internal static class Background
{
    /// <summary>
    /// Runs a call that may block for long on a new thread. Requests that waited for their turn on the
    /// pool's threads would starve those that have it. The library also lets a thread that holds a place
    /// skip the queue, and a thread of the pool may hold one for somebody else's stream.
    /// </summary>
    public static Task<T> Run<T>(Func<T> call) => Task.Factory.StartNew(
        call, CancellationToken.None, TaskCreationOptions.LongRunning | TaskCreationOptions.DenyChildAttach, TaskScheduler.Default);
}
