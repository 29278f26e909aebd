// Runs each public method of the classes named *Tests, from the root of the checkout. Those named
// Real*Tests are the group "real". The runner is our own so that the tests need no package feed.

using System.Diagnostics;
using System.Reflection;
using Ocelli.Tests;

if (args is not [("tiny" or "real") and var group, string work])
{
    Console.Error.WriteLine("usage: Tests tiny|real WORK");
    return 2;
}
Work = work;

var classes = Assembly.GetExecutingAssembly().GetTypes()
    .Where(type => type.Name.EndsWith("Tests", StringComparison.Ordinal))
    .Where(type => type.Name.StartsWith("Real", StringComparison.Ordinal) == (group == "real"))
    // Its loads report progress only while no other test has cached their graphs.
    .OrderBy(type => type != typeof(LoadingTests))
    .ThenBy(type => type.Name, StringComparer.Ordinal);
int passed = 0, failed = 0;
foreach (var test in classes.SelectMany(type => type.GetMethods(BindingFlags.Public | BindingFlags.Static)))
{
    string name = $"{test.DeclaringType!.Name}.{test.Name}";
    var clock = Stopwatch.StartNew();
    try
    {
        await Task.Run(() => test.Invoke(null, BindingFlags.DoNotWrapExceptions, null, null, null) as Task ?? Task.CompletedTask)
            .WaitAsync(TimeSpan.FromMinutes(3));
        Console.WriteLine($"ok   {name} ({clock.ElapsedMilliseconds} ms)");
        passed++;
    }
    catch (Exception failure)
    {
        Console.WriteLine($"FAIL {name}: {failure}");
        failed++;
    }
}
Console.WriteLine($"{passed} passed, {failed} failed");
return passed > 0 && failed == 0 ? 0 : 1;
