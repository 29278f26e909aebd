//! What adapter_config.json says.

use fancy_regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::CONFIG;
use crate::checkpoint::{Checkpoint, Config};
use crate::error::{Result, bail, error, shortened};
use crate::limits::{ADAPTER_PATTERN_BYTES, ADAPTER_PATTERNS};

/// Each makes an adapter something other than a low-rank sum on whole layers.
const VARIANTS: [&str; 6] = [
    "alora_invocation_tokens",
    "arrow_config",
    "kasa_config",
    "layer_replication",
    "target_parameters",
    "trainable_token_indices",
];

/// Of the keys that start with `use_`, each of which switches a variant on.
const SUPPORTED_SWITCHES: [&str; 2] = ["use_dora", "use_rslora"];

/// The others, such as PiSSA, change the base's weights before training starts.
const STARTS_THAT_KEEP_THE_BASE: [&str; 5] = ["eva", "gaussian", "mica", "nora", "orthogonal"];

/// Ranks come from the tensors' shapes. `fan_in_fan_out` is for GPT-2's layers, and PEFT ignores it
/// on any other.
pub(super) struct Settings {
    pub(super) text: String,
    pub(super) base: Option<String>,
    pub(super) revision: Option<String>,
    pub(super) is_dora: bool,
    is_rank_stabilised: bool,
    alpha: f64,
    alpha_patterns: Vec<(Regex, f64)>,
    modules_to_save: Vec<String>,
}

impl Settings {
    pub(super) fn read(files: &Checkpoint) -> Result<Self> {
        let text = files.text(CONFIG)?.ok_or_else(|| files.lacks(CONFIG))?;
        let config = Config::parse(files.place_of(CONFIG), &text)?;
        refuse_variants(&config)?;
        let base = config.get::<String>("base_model_name_or_path")?;
        Ok(Self {
            text,
            base: base.filter(|name| !name.is_empty()),
            revision: config.get("revision")?,
            is_dora: config.get_or("use_dora", false)?,
            is_rank_stabilised: config.get_or("use_rslora", false)?,
            alpha: config.get_or("lora_alpha", 8.0)?,
            alpha_patterns: alpha_patterns(&config.section("alpha_pattern")?)?,
            modules_to_save: config.get_or("modules_to_save", Vec::new())?,
        })
    }

    /// What multiplies the product of a module's factors. `module` is as the adapter spells it.
    pub(super) fn scale(&self, module: &str, rank: usize) -> Result<f32> {
        let divisor = if self.is_rank_stabilised { (rank as f64).sqrt() } else { rank as f64 };
        for (pattern, alpha) in &self.alpha_patterns {
            let failed = |cause| error!(InvalidModel, "alpha_pattern fails on {module}: {cause}");
            if pattern.is_match(module).map_err(failed)? {
                return Ok((alpha / divisor) as f32);
            }
        }
        Ok((self.alpha / divisor) as f32)
    }

    /// Whether PEFT trained a copy of this module.
    pub(super) fn saves_whole(&self, module: &str) -> bool {
        self.modules_to_save.iter().any(|end| module.ends_with(end))
    }
}

fn refuse_variants(config: &Config) -> Result<()> {
    let refuse = |key: &str, value: &Value| {
        bail!(
            UnsupportedModel,
            "{key} in {} is {}, which is not supported; ocelli merges LoRA, rsLoRA and DoRA. If \
             PEFT's merge_and_unload() can merge this adapter, save that model and give its folder",
            config.place(),
            shortened(&value.to_string())
        )
    };
    let kind: Value = config.require("peft_type")?;
    if kind != "LORA" {
        return refuse("peft_type", &kind);
    }
    for (key, value) in config.entries() {
        let is_set = *value != false && value.as_array().is_none_or(|list| !list.is_empty());
        let is_refused = match key {
            "init_lora_weights" => value.as_str().is_some_and(|start| {
                !STARTS_THAT_KEEP_THE_BASE.contains(&start.to_lowercase().as_str())
            }),
            _ if key.starts_with("use_") => is_set && !SUPPORTED_SWITCHES.contains(&key),
            _ => is_set && VARIANTS.contains(&key),
        };
        if is_refused {
            return refuse(key, value);
        }
    }
    Ok(())
}

/// In the file's order. Each has to match the end of a module's path, from a dot or from its start.
fn alpha_patterns(section: &Config) -> Result<Vec<(Regex, f64)>> {
    let place = section.place();
    if section.entries().count() > ADAPTER_PATTERNS {
        bail!(LimitExceeded, "{place} is over the limit of {ADAPTER_PATTERNS} patterns");
    }
    let compile = |(pattern, _): (&str, &Value)| {
        let shown = shortened(pattern);
        if pattern.len() > ADAPTER_PATTERN_BYTES {
            bail!(
                LimitExceeded,
                "{shown:?} in {place} is over the limit of {ADAPTER_PATTERN_BYTES} bytes"
            );
        }
        let regex = RegexBuilder::new(&format!(r"^(?:.*\.)?(?:{pattern})$"))
            .delegate_size_limit(1 << 18)
            .build()
            .map_err(|cause| {
                error!(InvalidModel, "cannot compile {shown:?} in {place}: {cause}")
            })?;
        Ok((regex, section.require(pattern)?))
    };
    section.entries().map(compile).collect()
}
