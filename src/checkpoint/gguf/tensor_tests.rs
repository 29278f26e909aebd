//! The values of a file's tensors: in each type, and over several parts.

use std::path::PathBuf;

use safetensors::SafeTensors;

use super::container::Container;
use super::decoder::Decoder;
use crate::ErrorKind;
use crate::checkpoint::StoredTensor;
use crate::quantized::Quantized;
use crate::tests::support::gguf_file::GgufFile;
use crate::tests::support::{assert_fails, fixture};

/// One of each type, with the values that llama.cpp's Python package gives it.
fn of_each_type() -> Vec<(String, StoredTensor, Vec<f32>)> {
    let file = Container::open(&[fixture("gguf/blocks/blocks.gguf")]).unwrap();
    let expected = std::fs::read(fixture("gguf/blocks/expected.safetensors")).unwrap();
    let expected = SafeTensors::deserialize(&expected).unwrap();
    assert_eq!(file.tensors.len(), 14);
    let with_values = |(name, tensor): (String, StoredTensor)| {
        let values = expected.tensor(&name).unwrap();
        assert_eq!(tensor.shape(), values.shape(), "{name}");
        (name, tensor, bytemuck::pod_collect_to_vec(values.data()))
    };
    file.tensors.into_iter().map(with_values).collect()
}

fn bits(values: &[f32]) -> &[u32] {
    bytemuck::cast_slice(values)
}

#[test]
fn each_type_gives_ggmls_values_bit_for_bit() {
    for (name, tensor, expected) in of_each_type() {
        let len = tensor.len();
        for part in [0..len, 5..6, 31..33, 70..len - 3] {
            let values = tensor.values(part.clone()).unwrap();
            assert_eq!(bits(&values), bits(&expected[part]), "{name}");
        }
    }
}

#[test]
fn levels_stand_for_the_same_weights() {
    let mut grids = 0;
    for (name, tensor, expected) in of_each_type() {
        let Some(grid) = tensor.own_grid() else { continue };
        let (rows, columns) = (tensor.shape()[0], tensor.shape()[1]);
        let mut matrix = Quantized::on(grid, rows, columns);
        tensor.read_levels(0..columns, &mut matrix);
        tensor.read_levels(columns..tensor.len(), &mut matrix);
        assert_eq!(matrix.levels.len(), expected.len(), "{name}");
        assert_eq!(matrix.offsets.len(), matrix.scales.len() * usize::from(grid.has_offsets));
        for (at, (&level, expected)) in matrix.levels.iter().zip(expected).enumerate() {
            assert!(u32::from(level) < 1 << grid.bits, "{name} at {at}");
            let scale = matrix.scales[at / grid.group];
            let offset = matrix.offsets.get(at / grid.group);
            let weight = scale * grid.steps(level) + offset.unwrap_or(&0.0);
            // An offset counts from the middle level and ggml's minimum from the lowest, which moves
            // where f32 rounds.
            let reach = |offset: &f32| offset.abs() + scale.abs() * f32::from(grid.middle());
            let rounding = offset.map_or(0.0, reach) * 2.0 * f32::EPSILON;
            assert!((weight - expected).abs() <= rounding, "{name} at {at}: {weight}, {expected}");
        }
        grids += 1;
    }
    assert_eq!(grids, 12);
}

#[test]
fn columns_that_move_in_whole_groups_keep_their_levels() {
    const RUN: usize = 32;
    for (name, tensor, expected) in of_each_type() {
        let (rows, columns) = (tensor.shape()[0], tensor.shape()[1]);
        let source_of = |run: usize| (run + 3) % (columns / RUN);
        let stored_at =
            |at: usize| at - at % columns + source_of(at % columns / RUN) * RUN + at % RUN;
        let moved = tensor.clone().with_columns_reordered(RUN, source_of);
        let part = 70..tensor.len() - 3;
        let values = Vec::from_iter(part.clone().map(|at| expected[stored_at(at)]));
        assert_eq!(bits(&moved.values(part).unwrap()), bits(&values), "{name}");

        assert_eq!(tensor.clone().with_columns_reordered(8, |run| run).own_grid(), None);
        assert_eq!(moved.own_grid(), tensor.own_grid());
        let Some(grid) = tensor.own_grid() else { continue };
        let [stored, moved] = [&tensor, &moved].map(|tensor| {
            let mut matrix = Quantized::on(grid, rows, columns);
            tensor.read_levels(0..columns, &mut matrix);
            tensor.read_levels(columns..tensor.len(), &mut matrix);
            matrix
        });
        let weight = |matrix: &Quantized, at: usize| {
            let group = at / grid.group;
            (matrix.levels[at], matrix.scales[group], matrix.offsets.get(group).copied())
        };
        for at in 0..tensor.len() {
            assert_eq!(weight(&moved, at), weight(&stored, stored_at(at)), "{name} at {at}");
        }
    }
}

#[test]
fn a_quantised_delta_rule_keeps_its_levels() {
    let file = Container::open(&[fixture("gguf/qwen3_5_q8_0/model.gguf")]).unwrap();
    let tensors = Decoder::read(&file).unwrap().tensors;
    for name in ["in_proj_qkv", "in_proj_z", "in_proj_a", "in_proj_b", "out_proj"] {
        let tensor = &tensors[&format!("model.layers.0.linear_attn.{name}.weight")];
        assert_eq!(tensor.own_grid().map(|grid| grid.bits), Some(8), "{name}");
    }
}

fn parts() -> [PathBuf; 3] {
    [1, 2, 3].map(|part| fixture(&format!("gguf/qwen2_split/model-0000{part}-of-00003.gguf")))
}

#[test]
fn a_split_and_fused_model_has_the_tensors_of_the_plain_one() {
    let split = Container::open(&parts()).unwrap();
    assert!(split.tensors.contains_key("blk.0.attn_qkv.bias"));
    let plain = Container::open(&[fixture("gguf/qwen2/model.gguf")]).unwrap();
    let [split, plain] = [split, plain].map(|file| Decoder::read(&file).unwrap());
    assert_eq!(split.config, plain.config);
    assert!(split.tensors.keys().eq(plain.tensors.keys()));
    for (name, tensor) in &plain.tensors {
        let other = &split.tensors[name];
        assert_eq!((other.shape(), other.to_vec()), (tensor.shape(), tensor.to_vec()), "{name}");
    }
}

#[test]
fn parts_that_do_not_belong_together_are_named() {
    let refused = |parts: &[PathBuf], words: &[&str]| {
        assert_fails(Container::open(parts), ErrorKind::InvalidModel, words);
    };
    let [first, second, third] = parts();
    refused(std::slice::from_ref(&first), &["model-00001-of-00003.gguf", "part 1 of 3"]);
    refused(&[first.clone(), third.clone(), second.clone()], &["00003-of", "makes it part 2"]);

    let folder = tempfile::tempdir().unwrap();
    let with_last = |bytes: &[u8]| {
        let last = folder.path().join("last.gguf");
        std::fs::write(&last, bytes).unwrap();
        [first.clone(), second.clone(), last]
    };
    let mut last = GgufFile::read(&third);
    refused(&with_last(&last.bytes()[..2000]), &["last.gguf", "ends at byte 2000"]);
    last.tensors.pop();
    refused(&with_last(&last.bytes()), &["model-00001-of-00003.gguf", "its parts have"]);
    last.tensors.push(GgufFile::read(&second).tensors.remove(0));
    refused(&with_last(&last.bytes()), &["last.gguf", "twice"]);
}
