package ocelli

// WithBackend chooses the engine: "auto", the default, "onnx" or "openvino".
func WithBackend(name string) LoadOption { return loadOption("backend", name) }

// WithDevice chooses the device: "cpu", the default, or an engine's name for one, such as "cuda:1"
// or "AUTO".
func WithDevice(name string) LoadOption { return loadOption("device", name) }

// WithVisionBackend chooses another engine for the vision tower.
func WithVisionBackend(name string) LoadOption { return loadOption("vision_backend", name) }

// WithVisionDevice chooses another device for the vision tower.
func WithVisionDevice(name string) LoadOption { return loadOption("vision_device", name) }

// WithPrecision chooses "f32", "int8" or "int4". The default is "int8", or what a prepared folder
// holds.
func WithPrecision(name string) LoadOption { return loadOption("precision", name) }

// WithThreads sets the threads for each graph. The default is all cores.
func WithThreads(n int) LoadOption { return loadOption("threads", n) }

// WithMaxConcurrentRequests sets how many requests run at once, 4 by default. The others wait in
// order.
func WithMaxConcurrentRequests(n int) LoadOption {
	return loadOption("max_concurrent_requests", n)
}

// WithFeatureCacheBytes sets the budget for image features kept between requests, 64 MiB by
// default.
func WithFeatureCacheBytes(n int64) LoadOption { return loadOption("feature_cache_bytes", n) }

// WithLayout chooses which of the model's files to run: "auto", the default, "prepared",
// "safetensors", "onnx" or "openvino".
func WithLayout(name string) LoadOption { return loadOption("layout", name) }

// WithVariant chooses the files of an ONNX export by their suffix, such as "fp16".
func WithVariant(suffix string) LoadOption { return loadOption("variant", suffix) }

// WithONNXLibrary names ONNX Runtime's shared library, or its folder.
func WithONNXLibrary(path string) LoadOption { return loadOption("onnx_library", path) }

// WithOpenVINOLibrary names OpenVINO's C library, or its folder.
func WithOpenVINOLibrary(path string) LoadOption { return loadOption("openvino_library", path) }

// WithONNXProperties sets ONNX Runtime's session settings and provider options.
func WithONNXProperties(properties map[string]string) LoadOption {
	return loadOption("onnx_properties", table(properties))
}

// WithOpenVINOProperties sets OpenVINO's properties.
func WithOpenVINOProperties(properties map[string]string) LoadOption {
	return loadOption("openvino_properties", table(properties))
}
