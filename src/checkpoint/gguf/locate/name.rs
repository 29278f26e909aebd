//! What the name of a GGUF file says, as in `Q4_K_M/Qwen3-4B-UD-Q4_K_M-00001-of-00002.gguf`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

const EXTENSION: &str = ".gguf";
const TOWER: &str = "mmproj";
const IMPORTANCE_MATRIX: &str = "imatrix";
/// How the names start of files that only guess a model's next tokens.
const DRAFTERS: [&str; 4] = ["dflash-", "dspark-", "eagle3-", "mtp-"];
/// These tell one way to quantise a model from another.
const RECIPES: [&str; 4] = ["i1", "imat", IMPORTANCE_MATRIX, "ud"];
/// These fit any model.
const FILLERS: [&str; 4] = ["ggml", "gguf", TOWER, "model"];

/// A model or a tower, in one file or in several parts.
pub(super) struct Name {
    /// The path of its first part.
    pub(super) file: String,
    /// The path without a part's number and the extension.
    stem: String,
    parts: usize,
    pub(super) is_tower: bool,
    /// Those that say which model it is, in lower case.
    pub(super) words: Vec<String>,
    pub(super) quantisation: Option<Quantisation>,
    has_recipe: bool,
}

#[derive(Clone, PartialEq)]
pub(super) struct Quantisation {
    /// In lower case, as `q4_k_m`.
    pub(super) label: String,
    pub(super) bits: u32,
}

/// How a tag fits a name, the closest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Path,
    FileName,
    Quantisation,
    /// As `Q4_K_XL` fits `UD-Q4_K_XL`.
    Recipe,
    Piece,
}

impl Name {
    /// The models and towers among `files`, each once.
    pub(super) fn all(files: &[String]) -> Vec<Self> {
        let is_hidden = |file: &str| file.split('/').any(|part| part.starts_with('.'));
        let is_drafter = |file: &str| DRAFTERS.iter().any(|start| base_of(file).starts_with(start));
        let files =
            files.iter().filter(|it| has_extension(it) && !is_hidden(it) && !is_drafter(it));
        let mut names = BTreeMap::new();
        for name in files.map(|file| Self::of(file)).filter(|name| !name.is_importance_matrix()) {
            names.entry((name.stem.clone(), name.parts)).or_insert(name);
        }
        names.into_values().collect()
    }

    pub(super) fn of(file: &str) -> Self {
        let (stem, parts) = stem_and_parts(file);
        let (folder, base) = stem.rsplit_once('/').unwrap_or(("", stem));
        let ((mut words, quantisation), (folder_words, of_folder)) = (read(base), read(folder));
        let is_tower = base.to_lowercase().contains(TOWER);
        let is_recipe = |word: &String| RECIPES.contains(&word.as_str());
        let has_recipe = words.iter().chain(&folder_words).any(is_recipe);
        let is_telling = |word: &String| !is_recipe(word) && !FILLERS.contains(&word.as_str());
        words.retain(is_telling);
        if words.is_empty() && !is_tower {
            words.extend(folder_words.into_iter().filter(is_telling));
        }
        let (file, stem, quantisation) = (file.into(), stem.into(), quantisation.or(of_folder));
        let name = Self { file, stem, parts, is_tower, words, quantisation, has_recipe };
        Self { file: name.part(1), ..name }
    }

    /// A model that was quantised with one may say so too.
    fn is_importance_matrix(&self) -> bool {
        let (words, quantisation) = read(base_of(&self.stem));
        quantisation.is_none() && words.iter().any(|word| word == IMPORTANCE_MATRIX)
    }

    /// Empty, or with a final `/`.
    pub(super) fn folder(&self) -> &str {
        &self.stem[..self.stem.len() - base_of(&self.stem).len()]
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = String> {
        (1..=self.parts.max(1)).map(|number| self.part(number))
    }

    fn part(&self, number: usize) -> String {
        let extension = &self.file[without_extension(&self.file).len()..];
        match self.parts {
            0 => self.file.clone(),
            parts => format!("{}-{number:05}-of-{parts:05}{extension}", self.stem),
        }
    }

    /// The same for all quantisations of a model, and for a tower that is named after it.
    pub(super) fn model(&self) -> String {
        self.words.concat()
    }

    /// Some publishers offer a file both whole and in parts.
    pub(super) fn is_split_copy_of(&self, other: &Self) -> bool {
        self.stem == other.stem && self.parts > 0 && other.parts == 0
    }

    pub(super) fn fit(&self, tag: &str) -> Option<Fit> {
        let (tag, stem) = (tag.to_lowercase(), self.stem.to_lowercase());
        let (tag_stem, parts) = stem_and_parts(&tag);
        let is_whole = |stem: &str| stem == tag_stem && (parts == self.parts || tag_stem == tag);
        let label = tag.replace("fp16", "f16").replace("fp32", "f32");
        let is_piece = |(at, _)| {
            let (before, after): (&str, &str) = (&stem[..at], &stem[at + tag.len()..]);
            (before.is_empty() || before.ends_with(['-', '.', '/']))
                && (after.is_empty() || after.starts_with(['-', '.', '/']))
        };
        if is_whole(&stem) {
            Some(Fit::Path)
        } else if is_whole(base_of(&stem)) {
            Some(Fit::FileName)
        } else if self.quantisation.as_ref().is_some_and(|own| own.label == label) {
            Some(if self.has_recipe { Fit::Recipe } else { Fit::Quantisation })
        } else {
            stem.match_indices(&tag).any(is_piece).then_some(Fit::Piece)
        }
    }
}

pub(super) fn has_extension(file: &str) -> bool {
    without_extension(file) != file
}

fn without_extension(file: &str) -> &str {
    match file.split_at_checked(file.len().saturating_sub(EXTENSION.len())) {
        Some((stem, end)) if end.eq_ignore_ascii_case(EXTENSION) => stem,
        _ => file,
    }
}

pub(super) fn base_of(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, base)| base)
}

/// A file that is not split has 0 parts.
fn stem_and_parts(file: &str) -> (&str, usize) {
    static PART: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("-([0-9]{5})-of-([0-9]{5})$").expect("it is valid"));
    let stem = without_extension(file);
    let split = PART.captures(stem).and_then(|found| {
        let (suffix, [number, parts]) = found.extract();
        let (number, parts): (usize, usize) = (number.parse().ok()?, parts.parse().ok()?);
        (1..=parts).contains(&number).then_some((&stem[..stem.len() - suffix.len()], parts))
    });
    split.unwrap_or((stem, 0))
}

/// Publishers keep the parts of a large model in a folder such as `Q8_0` or `Qwen3-32B-Q8_0`.
pub(super) fn ends_with_quantisation(folder: &str) -> bool {
    read(folder).1.is_some_and(|found| folder.to_lowercase().ends_with(&found.label))
}

/// The words that are no part of a quantisation, and the last quantisation.
pub(super) fn read(text: &str) -> (Vec<String>, Option<Quantisation>) {
    const ENDINGS: [&str; 14] =
        ["0", "1", "4", "8", "k", "l", "m", "moe", "nl", "s", "xl", "xs", "xxl", "xxs"];
    let text = text.to_lowercase();
    let pieces = text.split(|c: char| !c.is_alphanumeric()).filter(|piece| !piece.is_empty());
    let (mut pieces, mut words, mut quantisation) = (pieces.peekable(), Vec::new(), None);
    while let Some(piece) = pieces.next() {
        let (kind, digits) = piece.split_at(piece.trim_end_matches(char::is_numeric).len());
        let (mut label, bits) = match (kind, digits.parse()) {
            ("q" | "iq" | "tq" | "int" | "mxfp" | "nvfp", Ok(bits @ 1..=8))
            | ("bf", Ok(bits @ 16)) => (piece.to_owned(), bits),
            ("f" | "fp", Ok(bits @ (16 | 32))) => (format!("f{bits}"), bits),
            _ => {
                words.push(piece.to_owned());
                continue;
            }
        };
        while let Some(ending) = pieces.next_if(|next| bits <= 8 && ENDINGS.contains(next)) {
            label = format!("{label}_{ending}");
        }
        quantisation = Some(Quantisation { label, bits });
    }
    (words, quantisation)
}
