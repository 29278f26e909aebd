//! The properties that a graph is compiled with: ours, and the caller's over them.

use super::api::Core;
use super::device::Device;
use crate::backend::{Placement, Precision};
use crate::error::{Result, bail};

pub(super) type Properties = Vec<(String, String)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Encoder,
    Decoder,
}

pub(super) fn choose(
    core: &Core,
    device: &Device,
    placement: &Placement,
    stage: Stage,
) -> Result<Properties> {
    let mut chosen = Properties::new();
    for member in &device.members {
        let supported = core.property(member, "SUPPORTED_PROPERTIES")?;
        let mut ours = ours(member, placement, stage);
        ours.retain(|(key, _)| lists(&supported, key) && !sets(placement, key));
        if device.composite().is_none() {
            chosen.extend(ours.into_iter().map(|(key, value)| (key.into(), value)));
        } else {
            let pairs: Vec<_> = ours.iter().map(|(key, value)| format!("{key}:{value}")).collect();
            let key = format!("DEVICE_PROPERTIES_{member}");
            if !sets(placement, &key) {
                chosen.push((key, format!("{{{}}}", pairs.join(","))));
            }
        }
    }
    if let Some(plugin) = device.composite() {
        refuse_unknown(core, plugin, device, placement)?;
    }
    chosen.extend(placement.properties.iter().cloned());
    Ok(chosen)
}

pub(super) fn sets(placement: &Placement, key: &str) -> bool {
    placement.properties.iter().any(|(theirs, _)| theirs == key)
}

fn ours(member: &str, placement: &Placement, stage: Stage) -> Vec<(&'static str, String)> {
    let fixed: &[_] = match (placement.precision, stage, member) {
        (Precision::F32, ..) => &[
            ("EXECUTION_MODE_HINT", "ACCURACY"),
            ("INFERENCE_PRECISION_HINT", "f32"),
            ("DYNAMIC_QUANTIZATION_GROUP_SIZE", "0"),
            ("KV_CACHE_PRECISION", "f32"),
        ],
        // The plugin multiplies in integers only from f32, and that decodes faster than bf16.
        // Its default 8-bit cache is slower than f16, and less exact.
        (_, Stage::Decoder, "CPU") => &[
            ("INFERENCE_PRECISION_HINT", "f32"),
            ("DYNAMIC_QUANTIZATION_GROUP_SIZE", "32"),
            ("KV_CACHE_PRECISION", "f16"),
        ],
        (_, Stage::Decoder, _) => &[("KV_CACHE_PRECISION", "f16")],
        (_, Stage::Encoder, "CPU") if kernels_lack_bf16() => &[("INFERENCE_PRECISION_HINT", "f32")],
        (_, Stage::Encoder, _) => &[],
    };
    let fixed = [("PERFORMANCE_HINT", "LATENCY")].iter().chain(fixed);
    let threads = placement.threads.map(|count| ("INFERENCE_NUM_THREADS", count.to_string()));
    fixed.map(|&(key, value)| (key, value.into())).chain(threads).collect()
}

/// oneDNN, which has the CPU plugin's kernels, can be held to an older instruction set. The plugin
/// does not notice, picks bf16 for the real processor, and then finds no kernels.
fn kernels_lack_bf16() -> bool {
    let limit = ["ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok());
    limit.is_some_and(|limit| {
        let limit = limit.to_uppercase();
        ["SSE41", "AVX", "AVX512_CORE", "AVX512_CORE_VNNI"].contains(&limit.as_str())
            || limit.starts_with("AVX2")
    })
}

/// A real device refuses a property that it does not know, but these plugins drop it unseen.
fn refuse_unknown(core: &Core, plugin: &str, device: &Device, placement: &Placement) -> Result<()> {
    for (key, _) in &placement.properties {
        let knows = |device: &str| {
            core.property(device, "SUPPORTED_PROPERTIES").is_ok_and(|list| lists(&list, key))
        };
        let of_the_core = ["DEVICE_PROPERTIES", "CACHE_", "ENABLE_MMAP"]
            .iter()
            .any(|start| key.starts_with(start));
        if !(of_the_core || knows(plugin) || device.members.iter().any(|member| knows(member))) {
            bail!(InvalidArgument, "OpenVINO's device {} has no property {key:?}", device.name);
        }
    }
    Ok(())
}

fn lists(words: &str, key: &str) -> bool {
    words.split_whitespace().any(|word| word == key)
}
