//! What each version's config says.

use super::{MergingTower, MiniCpmV, ResamplingTower, Sampling, Slicing, Tower};
use crate::checkpoint::{Checkpoint, Config};
use crate::error::{Result, bail};
use crate::family::{InputsEmbedder, decoders};
use crate::image::{Filter, Normalization};
use crate::network::{ClipTower, DecoderPlace, Resampler};

type Opened = Result<Box<dyn InputsEmbedder>>;

pub(in crate::family) fn version_2_6(checkpoint: &Checkpoint, config: &Config) -> Opened {
    let version = config.get_or("version", serde_json::Value::Null)?;
    if version != 2.6 && version != "2.6" {
        bail!(
            UnsupportedModel,
            "{} has the model type {:?} in version {version}; only 2.6 is supported, and 4.6 under \
             its own type",
            config.place(),
            config.require::<String>("model_type")?
        );
    }
    let place = DecoderPlace { body: &["llm.model"], head: &["llm.lm_head"] };
    let decoder = decoders::of_kind("qwen2", config, place)?;
    if !decoder.width.is_multiple_of(Resampler::HEAD_WIDTH) {
        bail!(InvalidModel, "hidden_size in {} must be a multiple of 128", config.place());
    }
    let mut siglip = ClipTower::siglip(&config.section("vision_config")?)?;
    siglip.blocks.layers -= usize::from(config.get_or("drop_vision_last_layer", true)?);
    let resampler = Resampler { queries: config.size_or("query_num", 64)?, width: decoder.width };

    let (processor, half) = (checkpoint.image_processor_config()?, Normalization::HALF);
    Ok(Box::new(MiniCpmV {
        decoder,
        slicing: slicing(&processor, siglip.patch_size, Some(resampler.queries))?,
        tower: Tower::Resampling(ResamplingTower { siglip, resampler }),
        max_slices: max_slices(&processor)?,
        numbers_images: processor.get_or("use_image_id", false)?,
        filter: Filter::Bicubic,
        normalization: Normalization {
            mean: processor.get_or("norm_mean", half.mean)?,
            std: processor.get_or("norm_std", half.std)?,
            ..half
        },
        sampling: None,
    }))
}

pub(in crate::family) fn version_4_6(checkpoint: &Checkpoint, config: &Config) -> Opened {
    let mut decoder =
        decoders::nested(config, "text_config", "qwen3_5_text", decoders::LANGUAGE_MODEL)?;
    decoder.use_one_position_axis();
    let processor = checkpoint.image_processor_config()?;
    processor.refuse_unless("do_resize", true)?;
    let tower = MergingTower::new(config, &processor)?;
    // Where the whole processor says, it overrides its part for pictures.
    let numbers_images = checkpoint.config("processor_config.json")?.get("use_image_id")?;
    Ok(Box::new(MiniCpmV {
        decoder,
        slicing: slicing(&processor, tower.cell(), None)?,
        tower: Tower::Merging(tower),
        max_slices: max_slices(&processor)?,
        numbers_images: numbers_images.unwrap_or(processor.get_or("use_image_id", true)?),
        filter: Filter::from_pillow_code(processor.get_or("resample", 3)?)?,
        normalization: Normalization::from_config(&processor, Normalization::HALF)?,
        sampling: Some(Sampling::read(checkpoint)),
    }))
}

fn slicing(processor: &Config, cell: usize, view_tokens: Option<usize>) -> Result<Slicing> {
    let resolution = processor.size_or("scale_resolution", 448)? as f64;
    Ok(Slicing { resolution, cell: cell as f64, view_tokens })
}

pub(super) fn max_slices(processor: &Config) -> Result<usize> {
    match processor.get_or("slice_mode", true)? {
        true => processor.size_or("max_slice_nums", 9),
        false => Ok(1),
    }
}
