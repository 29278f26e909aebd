//! The properties that a graph is compiled with: ours, and the caller's over them.

use super::api::Core;
use super::device::Device;
use crate::backend::{Placement, Precision};
use crate::error::{Result, bail};

pub(super) type Properties = Vec<(String, String)>;

type Settings = &'static [(&'static str, &'static str)];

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
    let mut supported = String::new();
    for plugin in device.members.iter().map(String::as_str).chain(device.composite()) {
        supported += &core.property(plugin, "SUPPORTED_PROPERTIES")?;
        supported.push(' ');
    }
    choose_among(&supported, cfg!(target_arch = "x86_64"), device, placement, stage)
}

fn choose_among(
    supported: &str,
    is_x86: bool,
    device: &Device,
    placement: &Placement,
    stage: Stage,
) -> Result<Properties> {
    let is_supported = |key: &str| supported.split_whitespace().any(|word| word == key);
    let unless_overridden = |settings: &[(&str, &str)]| -> Properties {
        let kept = settings.iter().filter(|(key, _)| is_supported(key) && !sets(placement, key));
        kept.map(|&(key, value)| (key.into(), value.into())).collect()
    };

    // Pinned, every model in every process would take the same first cores.
    let mut chosen =
        unless_overridden(&[("PERFORMANCE_HINT", "LATENCY"), ("ENABLE_CPU_PINNING", "NO")]);
    chosen.extend(unless_overridden(for_any_device(placement.precision, stage)));
    if let Some(count) = placement.threads {
        chosen.extend(unless_overridden(&[("INFERENCE_NUM_THREADS", &count.to_string())]));
    }

    // GPUs and Arm processors would compute in f16, which some networks overflow: Qwen2.5-VL's
    // tower and Gemma 3's decoder do. x86 takes f32 or bf16, which have one range.
    let defaults_to_f16 = !is_x86 || device.members.iter().any(|member| member != "CPU");
    if defaults_to_f16 && placement.precision != Precision::F32 {
        chosen.extend(unless_overridden(&[("INFERENCE_PRECISION_HINT", "f32")]));
    }

    let mut cpu_only = unless_overridden(for_the_cpu(placement.precision, stage));
    cpu_only.retain(|setting| !chosen.contains(setting));
    if device.name == "CPU" {
        chosen.extend(cpu_only);
    } else if device.members.iter().any(|member| member == "CPU") && !cpu_only.is_empty() {
        let pairs: Vec<_> = cpu_only.iter().map(|(key, value)| format!("{key}:{value}")).collect();
        if !sets(placement, "DEVICE_PROPERTIES_CPU") {
            chosen.push(("DEVICE_PROPERTIES_CPU".into(), format!("{{{}}}", pairs.join(","))));
        }
    }

    for (key, value) in &placement.properties {
        // A real device refuses a property that it does not know, but these drop it unseen.
        if device.composite().is_some() && !is_supported(key) && !belongs_to_the_core(key) {
            bail!(InvalidArgument, "OpenVINO's device {} has no property {key:?}", device.name);
        }
        chosen.push((key.clone(), value.clone()));
    }
    Ok(chosen)
}

pub(super) fn sets(placement: &Placement, key: &str) -> bool {
    placement.property(key).is_some()
}

fn belongs_to_the_core(key: &str) -> bool {
    key.starts_with("DEVICE_PROPERTIES")
        || ["CACHE_DIR", "CACHE_MODE", "ENABLE_MMAP"].contains(&key)
}

fn for_any_device(precision: Precision, stage: Stage) -> Settings {
    match (precision, stage) {
        (Precision::F32, _) => &[
            ("EXECUTION_MODE_HINT", "ACCURACY"),
            ("INFERENCE_PRECISION_HINT", "f32"),
            ("DYNAMIC_QUANTIZATION_GROUP_SIZE", "0"),
            ("KV_CACHE_PRECISION", "f32"),
        ],
        // The default is 8 bits, which is less exact and, on the CPU, slower.
        (_, Stage::Decoder) => &[("KV_CACHE_PRECISION", "f16")],
        (_, Stage::Encoder) => &[],
    }
}

fn for_the_cpu(precision: Precision, stage: Stage) -> Settings {
    match (precision, stage) {
        (Precision::F32, _) => &[],
        _ if kernels_are_held_back() => {
            &[("INFERENCE_PRECISION_HINT", "f32"), ("DYNAMIC_QUANTIZATION_GROUP_SIZE", "0")]
        }
        // The plugin multiplies packed weights in integers only from f32, and that decodes faster
        // than bf16.
        (_, Stage::Decoder) => {
            &[("INFERENCE_PRECISION_HINT", "f32"), ("DYNAMIC_QUANTIZATION_GROUP_SIZE", "32")]
        }
        (_, Stage::Encoder) => &[],
    }
}

/// oneDNN, which has the CPU plugin's kernels, can be held to an older instruction set. The plugin
/// does not notice unless its own limit is set too. It would ask for the real processor's bf16
/// and VNNI kernels, and fail.
fn kernels_are_held_back() -> bool {
    let variables = ["ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA"];
    let limit = variables.into_iter().find_map(|name| std::env::var(name).ok()).unwrap_or_default();
    let older =
        ["SSE41", "AVX", "AVX2", "AVX2_VNNI", "AVX2_VNNI_2", "AVX512_CORE", "AVX512_CORE_VNNI"];
    older.contains(&limit.to_uppercase().as_str()) && std::env::var_os("OV_CPU_MAX_ISA").is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "INFERENCE_PRECISION_HINT";

    /// Every value that the arithmetic is given, for the whole device or for a member.
    fn arithmetic(is_x86: bool, name: &str, placement: &Placement, stage: Stage) -> Vec<String> {
        let members = name.rsplit(':').next().unwrap().split(',').map(String::from).collect();
        let device = Device { name: name.into(), members };
        let chosen = choose_among(KEY, is_x86, &device, placement, stage).unwrap();
        chosen.into_iter().map(|(_, value)| value).collect()
    }

    #[test]
    fn no_device_computes_in_f16_unless_the_caller_asks() {
        let placement = |precision, properties| Placement {
            device: String::new(),
            precision,
            threads: None,
            properties,
            compiled_cache: None,
        };
        let devices = [(true, "GPU"), (true, "GPU.1"), (true, "AUTO:GPU,CPU"), (false, "CPU")];
        for (is_x86, name) in devices {
            for precision in [Precision::F32, Precision::Int8, Precision::Int4] {
                for stage in [Stage::Encoder, Stage::Decoder] {
                    let usual = placement(precision, Vec::new());
                    assert_eq!(arithmetic(is_x86, name, &usual, stage), ["f32"], "{name}");
                    let asked = placement(precision, vec![(KEY.into(), "f16".into())]);
                    assert_eq!(arithmetic(is_x86, name, &asked, stage), ["f16"], "{name}");
                }
            }
        }
        let usual = placement(Precision::Int8, Vec::new());
        let on_x86 = arithmetic(true, "CPU", &usual, Stage::Encoder);
        assert_eq!(on_x86.is_empty(), !kernels_are_held_back());
    }
}
