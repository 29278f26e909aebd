// Runs each public method of a group's classes as a test, from the root of the checkout.

using System.Diagnostics;
using System.Reflection;
using Ocelli.Tests;

if (args is not [("tiny" or "real") and var group, string work])
{
    Console.Error.WriteLine("usage: Tests tiny|real WORK");
    return 2;
}
Work = work;

Type[] classes = group == "real"
    ? [typeof(RealModelTests)]
    : [
        typeof(PackageTests), typeof(LoadingTests), typeof(AnswerTests), typeof(OptionTests), typeof(ImageTests),
        typeof(StreamTests), typeof(SessionTests), typeof(TypedTests), typeof(SamplerTests), typeof(LifetimeTests),
        typeof(RequestTests),
    ];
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
