//! The pictures that a request holds or names.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use percent_encoding::percent_decode_str;

use super::files::{FileAccess, Files, Visual};
use super::json::{Json, Object, Unused};
use crate::error::{Result, bail, error, shortened};
use crate::image::Image;

/// The types of a part that is a picture.
pub(super) const PICTURE_TYPES: &[&str] = &[
    "image_url",
    "image",
    "input_image",
    "image_path",
    "image_binary",
    "file",
    "input_file",
    "document",
];
/// The members of a request or a message that hold pictures beside the content.
pub(super) const PICTURE_LISTS: &[&str] = &["images", "image", "image_url", "image_path"];
/// The members that may hold a part's picture, or an object with another of them.
pub(super) const SOURCES: &[&str] = &[
    "image_url",
    "image",
    "url",
    "path",
    "image_path",
    "content",
    "source",
    "file",
    "file_data",
    "file_url",
    "base64",
    "binary",
    "data",
    "bytes",
];
/// What describes a picture whose format and size are told by its content.
const DESCRIPTIONS: &[&str] = &["filename", "media_type", "mime_type", "title", "type"];
/// A longer text with only the letters of base64 is surely no path.
const LONGEST_PATH: usize = 1024;

pub(super) struct Pictures<'a>(Files<'a>);

impl<'a> Pictures<'a> {
    pub fn new(access: &'a FileAccess) -> Self {
        Self(Files::new(access))
    }

    pub fn into_files(self) -> Vec<PathBuf> {
        self.0.into_names()
    }

    /// The picture among `members`, if they have one. `kind` is the type of their part.
    pub fn take(
        &mut self,
        kind: &str,
        members: &mut Object<'_>,
        place: &str,
        unused: &mut Unused,
    ) -> Result<Option<Image>> {
        let Some((name, source)) = take_source(members)? else { return Ok(None) };
        self.read(if name == "content" { kind } else { name }, source, place, unused).map(Some)
    }

    /// `source` is the value of a member called `name`: a text, or an object around one.
    pub fn read(
        &mut self,
        name: &str,
        source: Json<'_>,
        place: &str,
        unused: &mut Unused,
    ) -> Result<Image> {
        let (name, source) = if source.is_object() {
            let mut members = source.object()?;
            if members.take("type").is_some_and(|kind| matches!(kind.0, "\"text\"" | "\"content\""))
            {
                bail!(
                    InvalidArgument,
                    "a document must be a PDF or a picture; give its text as a part of the type \"text\""
                );
            }
            let inner = take_source(&mut members)?.ok_or_else(|| members.lacks("url"))?;
            unused.note(members, place, &[]);
            inner
        } else {
            (name, source)
        };
        self.load(name, &source.parse::<String>()?)
    }

    /// `text` is the value of a member called `name`: a URI, a path or base64.
    pub fn load<T: Visual>(&mut self, name: &str, text: &str) -> Result<T> {
        let scheme = text.split_once(':').map(|(scheme, rest)| (scheme.to_ascii_lowercase(), rest));
        match (name, scheme.as_ref().map(|(scheme, rest)| (&**scheme, *rest))) {
            (_, Some(("data", uri))) => {
                let (_, data) = uri
                    .split_once(";base64,")
                    .ok_or_else(|| error!(InvalidArgument, "a data: URI must be in base64"))?;
                from_base64(data)
            }
            (_, Some(("file", uri))) if uri.starts_with('/') => self.0.open(&path_of(uri)?),
            (_, Some((_, rest))) if rest.starts_with("//") => {
                bail!(
                    InvalidArgument,
                    "ocelli does not fetch {}; download it, and give {}",
                    shortened(text),
                    if self.0.are_allowed() {
                        "its path or its bytes"
                    } else {
                        "it as a data: URI"
                    }
                )
            }
            ("path" | "image_path", _) => self.0.open(Path::new(text)),
            ("base64" | "binary" | "bytes" | "data" | "file_data" | "image_binary", _) => {
                from_base64(text)
            }
            _ if text.contains('.') => self.0.open(Path::new(text)),
            _ if text.len() > LONGEST_PATH => from_base64(text),
            _ => from_base64(text).or_else(|_| self.0.open(Path::new(text))),
        }
    }
}

/// The page that a part picks, from 1, or else all.
pub(super) fn page_of(image: Image, page: Option<usize>) -> Result<Image> {
    match page {
        None => Ok(image),
        Some(page) if (1..=image.page_count()).contains(&page) => image.page(page - 1),
        Some(page) => bail!(
            InvalidArgument,
            "there is no page {page}; they count from 1 to {}",
            image.page_count()
        ),
    }
}

fn take_source<'a>(members: &mut Object<'a>) -> Result<Option<(&'static str, Json<'a>)>> {
    members.pass_over(DESCRIPTIONS);
    // Every picture is read in full detail.
    members.take_if("detail", |detail| detail.0 != "\"low\"");
    // Oumi and the `datasets` library keep the name of the file that the bytes came from.
    if let Some(bytes) =
        members.take_any(&["binary", "bytes"])?.filter(|(_, bytes)| !bytes.is_empty())
    {
        members.pass_over(&["content", "path"]);
        return Ok(Some(bytes));
    }
    members.take_any(SOURCES)
}

/// From what follows `file:`. People also write a relative path there.
fn path_of(uri: &str) -> Result<PathBuf> {
    let path = uri.strip_prefix("//").unwrap_or(uri);
    let path = path.strip_prefix("localhost").filter(|path| path.starts_with('/')).unwrap_or(path);
    let has_drive = cfg!(windows) && path.starts_with('/') && path.get(2..3) == Some(":");
    let decoded = percent_decode_str(&path[usize::from(has_drive)..]).decode_utf8();
    Ok(decoded
        .map_err(|_| error!(InvalidArgument, "a file: URI must spell a path in UTF-8"))?
        .into_owned()
        .into())
}

/// In the standard alphabet or the one for URLs, with or without padding and line breaks.
pub(super) fn from_base64<T: Visual>(text: &str) -> Result<T> {
    let mut letters = Vec::with_capacity(text.len());
    letters.extend(percent_decode_str(text).filter(|byte| !byte.is_ascii_whitespace()).map(
        |byte| match byte {
            b'-' => b'+',
            b'_' => b'/',
            other => other,
        },
    ));
    let bytes = STANDARD_PAD_INDIFFERENT.decode(letters);
    T::from_bytes(
        bytes.map_err(|cause| error!(InvalidArgument, "the picture is not in base64: {cause}"))?,
    )
}
