// A frame in each pixel format, with padded rows, is the same picture as its pixels in a BMP file.
//
//   frames MODEL BACKEND QUESTION EMPTY_FOLDER

#include <math.h>

#include "requests.h"

// Odd, so that NV12's last chroma samples cover half a block.
enum { WIDTH = 37, HEIGHT = 23, PADDING = 5, BMP_HEADERS = 122 };

static ocelli_model *model;
// What the frame under test shows, as RGBA.
static uint8_t scene[HEIGHT][WIDTH][4];
static uint8_t bmp[BMP_HEADERS + sizeof scene];

static uint8_t *noise(size_t length) {
    uint8_t *bytes = malloc(length);
    REQUIRE(bytes != NULL);
    for (size_t i = 0; i < length; i++) bytes[i] = (uint8_t)(rand() >> 8);
    return bytes;
}

static ocelli_image *encoded_scene(void) {
    // A version 4 header for rows that go downwards, with masks that spell RGBA.
    const uint32_t fields[] = {sizeof bmp,
                               0,
                               BMP_HEADERS,
                               108,
                               WIDTH,
                               (uint32_t)-HEIGHT,
                               32 << 16 | 1,
                               3,
                               sizeof scene,
                               0,
                               0,
                               0,
                               0,
                               0xff,
                               0xff00,
                               0xff0000,
                               0xff000000};
    memcpy(bmp, "BM", 2);
    for (size_t i = 0; i < sizeof fields; i++) bmp[2 + i] = (uint8_t)(fields[i / 4] >> i % 4 * 8);
    memcpy(bmp + BMP_HEADERS, scene, sizeof scene);
    ocelli_image *image;
    OK(ocelli_image_from_bytes(bmp, sizeof bmp, &image));
    return image;
}

// Frees `image`.
static int shows_the_scene(ocelli_image *image) {
    ocelli_image *images[] = {image, encoded_scene()};
    ocelli_embeddings *embeddings[2];
    ocelli_embeddings_view views[] = {{.size = sizeof *views}, {.size = sizeof *views}};
    for (size_t i = 0; i < 2; i++) {
        ocelli_messages *messages = question(images[i], "");
        OK(ocelli_model_embed(model, messages, NULL, &embeddings[i]));
        OK(ocelli_embeddings_read(embeddings[i], &views[i]));
        ocelli_messages_free(messages);
    }
    size_t bytes = views[0].tokens * views[0].width * sizeof(float);
    int is_same =
        views[0].tokens == views[1].tokens && !memcmp(views[0].values, views[1].values, bytes);
    for (size_t i = 0; i < 2; i++) ocelli_embeddings_free(embeddings[i]);
    return is_same;
}

// `order` names each byte of a pixel: a channel, Y for grey, or X.
static void packed(ocelli_pixel_format format, const char *order) {
    const size_t size = strlen(order), stride = WIDTH * size + PADDING;
    const size_t length = stride * HEIGHT - PADDING;
    uint8_t *frame = noise(length);
    memset(scene, 255, sizeof scene);
    for (size_t y = 0; y < HEIGHT; y++) {
        for (size_t x = 0; x < WIDTH; x++) {
            for (size_t channel = 0; channel < 4; channel++) {
                const char *place =
                    strchr(order, *order == 'Y' && channel < 3 ? 'Y' : "RGBA"[channel]);
                if (place)
                    scene[y][x][channel] = frame[y * stride + x * size + (size_t)(place - order)];
            }
        }
    }
    ocelli_image *image;
    FAILS(ocelli_image_from_pixels(format, WIDTH, HEIGHT, frame, length - 1, stride, &image),
          INVALID_IMAGE, "need");
    OK(ocelli_image_from_pixels(format, WIDTH, HEIGHT, frame, length, stride, &image));
    memset(frame, 0, length);
    free(frame);
    require(shows_the_scene(image), order, __LINE__);
}

// BT.601 with its published factors. False where rounding could go either way.
static int to_rgb(uint8_t y, const uint8_t *uv, uint8_t *rgb) {
    const double luma = 1.164384 * (y - 16), u = uv[0] - 128, v = uv[1] - 128;
    const double levels[] = {luma + 1.596027 * v, luma - 0.391762 * u - 0.812968 * v,
                             luma + 2.017232 * u};
    for (size_t i = 0; i < 3; i++) {
        if (fabs(levels[i] - round(levels[i])) > 0.49) return 0;
        rgb[i] = (uint8_t)fmin(255, fmax(0, round(levels[i])));
    }
    return 1;
}

static void nv12(void) {
    enum { STRIDE = WIDTH + PADDING, LUMA = STRIDE * HEIGHT, ROWS = (HEIGHT + 1) / 2, WIDER = 64 };
    uint8_t *frame = noise(LUMA + STRIDE * ROWS), *chroma = noise(WIDER * ROWS);
    memset(scene, 255, sizeof scene);
    for (size_t y = 0; y < HEIGHT; y++) {
        const uint8_t *row = frame + LUMA + y / 2 * STRIDE;
        memcpy(chroma + y / 2 * WIDER, row, WIDTH + 1);
        for (size_t x = 0; x < WIDTH; x++)
            while (!to_rgb(frame[y * STRIDE + x], row + x / 2 * 2, scene[y][x]))
                frame[y * STRIDE + x]++;
    }
    const uint32_t format = OCELLI_PIXELS_NV12;
    ocelli_image *joined, *apart;
    OK(ocelli_image_from_pixels(format, WIDTH, HEIGHT, frame, LUMA + STRIDE * ROWS, STRIDE,
                                &joined));
    OK(ocelli_image_from_planes(format, WIDTH, HEIGHT, frame, LUMA, STRIDE, chroma, WIDER * ROWS,
                                WIDER, &apart));
    free(frame);
    free(chroma);
    REQUIRE(shows_the_scene(joined) && shows_the_scene(apart));
}

// By BT.709's factors for the full range, this luma, U and V are that red, green and blue.
static void stated_colours(void) {
    enum { Y = 100, U = 92, V = 200, PAIRS = (WIDTH + 1) / 2, CHROMA = PAIRS * (HEIGHT + 1) / 2 };
    const uint8_t colour[] = {213, 73, 33, 255}, pair[] = {Y, U, Y, V};
    static uint8_t y[WIDTH * HEIGHT], u[CHROMA], v[CHROMA], vu[2 * CHROMA];
    static uint8_t yuyv[4 * PAIRS * HEIGHT];
    for (size_t i = 0; i < sizeof y; i++) memcpy(scene[i / WIDTH][i % WIDTH], colour, 4), y[i] = Y;
    for (size_t i = 0; i < CHROMA; i++) u[i] = vu[2 * i + 1] = U, v[i] = vu[2 * i] = V;
    for (size_t i = 0; i < sizeof yuyv; i++) yuyv[i] = pair[i % 4];
    const uint32_t matrix = OCELLI_MATRIX_BT709, range = OCELLI_RANGE_FULL;
    ocelli_image *images[3];
    OK(ocelli_image_from_yuv(OCELLI_PIXELS_I420, matrix, range, WIDTH, HEIGHT, y, sizeof y, WIDTH,
                             u, sizeof u, PAIRS, v, sizeof v, PAIRS, &images[0]));
    OK(ocelli_image_from_yuv(OCELLI_PIXELS_NV21, matrix, range, WIDTH, HEIGHT, y, sizeof y, WIDTH,
                             vu, sizeof vu, 2 * PAIRS, NULL, 0, 0, &images[1]));
    OK(ocelli_image_from_yuv(OCELLI_PIXELS_YUYV, matrix, range, WIDTH, HEIGHT, yuyv, sizeof yuyv,
                             4 * PAIRS, NULL, 0, 0, NULL, 0, 0, &images[2]));
    for (size_t i = 0; i < 3; i++) REQUIRE(shows_the_scene(images[i]));
}

static void pages(void) {
    ocelli_image *scan, *page;
    size_t count;
    uint32_t width, height;
    OK(ocelli_image_open(OCELLI_TEXT("tests/fixtures/formats/thumbnails.tiff"), &scan));
    OK(ocelli_image_page_count(scan, &count));
    FAILS(ocelli_image_page(scan, count, &page), INVALID_ARGUMENT, "index 2");
    OK(ocelli_image_page(scan, count - 1, &page));
    ocelli_image_free(scan);
    OK(ocelli_image_size(page, &width, &height));
    REQUIRE(count == 2 && width == 5 && height == 7);
    ocelli_image_free(page);
}

// The AV1 decoder's memory is freed by hand, so it runs here under the leak sanitizer.
static void avif(void) {
    ocelli_image *image;
    OK(ocelli_image_open(OCELLI_TEXT("tests/fixtures/formats/alpha.avif"), &image));
    REQUIRE(!shows_the_scene(image));
}

static void from_a_file(const char *folder) {
    char path[4096];
    snprintf(path, sizeof path, "%s/café 東京 🦀.bmp", folder);
    FILE *file = fopen(path, "wb");
    REQUIRE(file && fwrite(bmp, sizeof bmp, 1, file) == 1 && fclose(file) == 0);
    ocelli_image *image, *stale;
    OK(ocelli_image_open(OCELLI_TEXT(path), &image));
    OK(ocelli_image_open(OCELLI_TEXT(path), &stale));
    REQUIRE(remove(path) == 0 && shows_the_scene(image));
    FAILS(ocelli_image_open(OCELLI_TEXT(path), &image), INVALID_IMAGE, "café 東京 🦀");
    // The comparison notices a single pixel.
    scene[HEIGHT - 1][WIDTH - 1][0] ^= 128;
    REQUIRE(!shows_the_scene(stale));
}

int main(int argc, char **argv) {
    REQUIRE(argc == 5);
    ocelli_options *options = exact_options(argv[2]);
    set_int(options, "feature_cache_bytes", 0);
    model = load(argv[1], options);
    packed(OCELLI_PIXELS_RGB, "RGB");
    packed(OCELLI_PIXELS_BGR, "BGR");
    packed(OCELLI_PIXELS_RGBA, "RGBA");
    packed(OCELLI_PIXELS_BGRA, "BGRA");
    packed(OCELLI_PIXELS_RGBX, "RGBX");
    packed(OCELLI_PIXELS_BGRX, "BGRX");
    packed(OCELLI_PIXELS_GREY, "Y");
    nv12();
    from_a_file(argv[4]);
    stated_colours();
    pages();
    avif();
    print_answer(model, argv[3], options);
    ocelli_model_free(model);
    ocelli_options_free(options);
    return 0;
}
