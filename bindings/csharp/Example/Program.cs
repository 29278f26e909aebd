// Turns a picture of a receipt into a typed record.

using System.ComponentModel.DataAnnotations;
using System.Text.Json.Serialization;
using Ocelli;

if (args is not [string name, string picture])
{
    Console.Error.WriteLine("usage: Example MODEL PICTURE");
    return 2;
}

try
{
    using var model = await Model.LoadAsync(name);
    using var image = Image.FromFile(picture);
    Receipt receipt = await model.GenerateAsync(
        [Message.User(image, "Read this receipt.")],
        ReceiptJson.Default.Receipt,
        new GenerationOptions { MaxImageTokens = 64, MaxNewTokens = 100 });
    Console.WriteLine(FormattableString.Invariant($"{receipt.Shop}: {receipt.Total:F2} on {receipt.Date:O}"));
    return 0;
}
catch (OcelliException error)
{
    Console.Error.WriteLine($"{error.Code}: {error.Message}");
    return 1;
}

internal sealed record Receipt([MaxLength(40)] string Shop, DateOnly Date, decimal Total);

[JsonSourceGenerationOptions(PropertyNamingPolicy = JsonKnownNamingPolicy.CamelCase, UseStringEnumConverter = true)]
[JsonSerializable(typeof(Receipt))]
internal sealed partial class ReceiptJson : JsonSerializerContext;
