//! Which frames are kept for the family to choose among, and how large they are.

use ocelli::GenerationOptions;

use super::packets::{Micros, seconds};
use super::timeline::Timeline;

/// The most that a family takes by default.
const USUAL_FPS: f64 = 2.0;
/// Frames kept for each that will be taken, so that one lies near any time that is wanted.
const SURPLUS: f64 = 4.0;
/// So few frames are all kept, and a family's rule gives what it gives on the file.
const FEW_FRAMES: u64 = 64;
/// Enough for the default budget of tokens.
const USUAL_FRAMES: u64 = 256;
/// The most that a family takes.
const MOST_FRAMES: u64 = 768;
/// The fewest that a family spends on a frame.
const TOKENS_OF_A_FRAME: u64 = 16;
const SHORTEST_SLOT: Micros = 1000;
const PIXELS_OF_A_FRAME: u64 = 1 << 20;
const PIXELS_OF_ALL_FRAMES: u64 = 1 << 27;

/// Each span of time is cut into equal slots, and the first frame of each is kept. So the choice
/// does not depend on where decoding began.
#[derive(Clone, Copy)]
pub struct Thinning {
    span: Micros,
    /// `None` keeps every frame.
    slots: Option<u64>,
    /// The most that a span keeps.
    pub frames: u64,
}

impl Thinning {
    pub fn new(timeline: &Timeline, window: Micros, options: &GenerationOptions) -> Self {
        let span = window.min(timeline.end).max(1);
        let frames = timeline.windows.iter().map(|window| window.frames).max().unwrap_or(1);
        let at_rate = |fps: f64| (fps * seconds(span)).ceil() as u64;
        let fps = options.video_fps.map(f64::from);
        let affordable = options.max_video_tokens.map(|tokens| tokens as u64 / TOKENS_OF_A_FRAME);
        let most = fps.map(at_rate).max(affordable).unwrap_or(0).clamp(USUAL_FRAMES, MOST_FRAMES);
        let kept = at_rate(SURPLUS * fps.unwrap_or(USUAL_FPS)).clamp(FEW_FRAMES / 4, most);
        if frames <= kept.max(FEW_FRAMES) {
            return Self { span, slots: None, frames };
        }
        // Where frames come in bursts, most slots are empty, so there can be more of them.
        let with = |slots| Self { span, slots: Some(slots), frames: kept };
        let mut slots = kept;
        while span / (2 * slots) as Micros >= SHORTEST_SLOT
            && with(2 * slots).most_kept_of(&timeline.times) <= kept
        {
            slots *= 2;
        }
        with(slots)
    }

    /// In any one span.
    fn most_kept_of(&self, times: &[Micros]) -> u64 {
        let spans = times.chunk_by(|earlier, later| earlier / self.span == later / self.span);
        let kept = spans.map(|times| times.chunk_by(|&a, &b| self.is_in_one_slot(a, b)).count());
        kept.max().unwrap_or(0) as u64
    }

    pub fn is_in_one_slot(&self, earlier: Micros, later: Micros) -> bool {
        let slot = |time| Some(i128::from(time) * i128::from(self.slots?) / i128::from(self.span));
        slot(earlier).is_some() && slot(earlier) == slot(later)
    }

    /// Whether frames that come this far apart leave no slot empty.
    pub fn is_filled_by(&self, gap: Micros) -> bool {
        self.slots.is_some_and(|slots| gap <= self.span / slots as Micros)
    }

    /// ffmpeg's filters, which also make the pixels square. It has turned the frames upright by then.
    pub fn filters(&self) -> String {
        let select = self.slots.map_or(String::new(), |slots| {
            let [slot, last] = ["pts", "prev_selected_pts"]
                .map(|time| format!("floor({time}*{slots}/{})", self.span));
            format!("select='isnan(prev_selected_pts)+gt({slot},{last})',")
        });
        let pixels = PIXELS_OF_A_FRAME.min(PIXELS_OF_ALL_FRAMES / self.frames);
        let [width, height] = ["iw*sar", "ih"]
            .map(|side| format!("'max(1,round({side}*min(1,sqrt({pixels}/(iw*sar*ih)))))'"));
        format!("settb=AVTB,{select}scale={width}:{height}:flags=bicubic,format=rgb24|rgba")
    }
}
