//! The flags that say how a model is loaded.

use clap::Args;
use ocelli::LoadOptions;

use super::BACKENDS;
use crate::failure::Result;
use crate::terminal;

/// What graphs are written for.
#[derive(Args)]
#[command(next_help_heading = "Loading")]
pub struct Target {
    /// The engine
    #[arg(long, value_parser = BACKENDS, default_value = "auto")]
    pub backend: String,
    /// cpu; ONNX Runtime's cuda, coreml or directml; or OpenVINO's GPU, AUTO...
    #[arg(long)]
    device: Option<String>,
    /// [default: int8]
    #[arg(long, value_parser = ["f32", "int8", "int4"])]
    precision: Option<String>,
    /// Another engine for the vision tower
    #[arg(long, value_parser = BACKENDS, value_name = "BACKEND")]
    vision_backend: Option<String>,
    /// Another device for the vision tower
    #[arg(long, value_name = "DEVICE")]
    vision_device: Option<String>,
}

impl Target {
    pub fn to_options(&self) -> Result<LoadOptions> {
        let mut options = LoadOptions::default();
        options.set("backend", &*self.backend)?;
        options.set("precision", self.precision.clone())?;
        options.set("vision_backend", self.vision_backend.clone())?;
        options.device.clone_from(&self.device);
        options.vision_device.clone_from(&self.vision_device);
        options.on_progress(terminal::progress_bars());
        Ok(options)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Loading")]
pub struct Loading {
    #[command(flatten)]
    pub target: Target,
    /// [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Bytes of image features to keep between requests [default: 64 MiB]
    #[arg(long, value_name = "BYTES")]
    feature_cache_bytes: Option<usize>,
    /// Which of the model's files to run
    #[arg(long, value_parser = ["auto", "prepared", "safetensors", "onnx", "openvino"], default_value = "auto")]
    layout: String,
    /// The files to take from an ONNX export, by suffix: f32, fp16, q4...
    #[arg(long, value_name = "SUFFIX")]
    pub variant: Option<String>,
    /// A session setting or provider option of ONNX Runtime; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = property)]
    onnx_property: Vec<(String, String)>,
    /// A property of OpenVINO; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = property)]
    openvino_property: Vec<(String, String)>,
}

fn property(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

impl Loading {
    pub fn to_options(&self) -> Result<LoadOptions> {
        let mut options = self.target.to_options()?;
        options.set("threads", self.threads)?;
        options.set("layout", &*self.layout)?;
        options.feature_cache_bytes = self.feature_cache_bytes;
        options.variant.clone_from(&self.variant);
        options.onnx_properties.extend(self.onnx_property.clone());
        options.openvino_properties.extend(self.openvino_property.clone());
        Ok(options)
    }
}
