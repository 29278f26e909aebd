//! A HEIF file's items: its pictures, their tiles and their alpha planes.

use std::collections::BTreeMap;

use super::boxes::{Code, Fields};
use crate::image::fault::{Decoded, Fault};

/// A 200-megapixel photo has under a thousand tiles.
const ITEMS: usize = 1 << 16;
/// Of one item. Each look-up goes through them.
const PROPERTIES: usize = 255;
const ALPHA_NAMES: [&[u8]; 2] =
    [b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha", b"urn:mpeg:hevc:2015:auxid:1"];

pub(super) struct Items<'a> {
    file: &'a [u8],
    /// The `idat` box, where small items may lie.
    inline: &'a [u8],
    primary: u64,
    items: BTreeMap<u64, Item<'a>>,
}

#[derive(Default)]
pub(super) struct Item<'a> {
    id: u64,
    pub(super) kind: Code,
    /// Whether it is hidden, or serves another picture as its thumbnail, tile or alpha.
    is_subordinate: bool,
    /// In the order in which they apply.
    pub(super) properties: Vec<(Code, Fields<'a>)>,
    references: Vec<(Code, u64)>,
    location: Option<Location<'a>>,
}

struct Location<'a> {
    method: u64,
    base: u64,
    /// Each has an index, an offset and a length, of these many bytes.
    extents: Fields<'a>,
    widths: [u64; 3],
}

impl<'a> Item<'a> {
    pub(super) fn property(&self, wanted: &Code) -> Option<Fields<'a>> {
        self.properties.iter().find(|(code, _)| code == wanted).map(|(_, contents)| *contents)
    }

    pub(super) fn referred(&self, kind: &Code) -> impl Iterator<Item = u64> {
        self.references.iter().filter(move |(code, _)| code == kind).map(|(_, id)| *id)
    }

    pub(super) fn size(&self) -> Decoded<(u32, u32)> {
        let mut size = self.property(b"ispe").ok_or_else(|| Fault::damaged("it has no size"))?;
        size.version_and_flags()?;
        Ok((size.u32()?, size.u32()?))
    }

    pub(super) fn is_premultiplied(&self) -> bool {
        self.referred(b"prem").next().is_some()
    }
}

impl<'a> Items<'a> {
    pub(super) fn read(file: &'a [u8]) -> Decoded<Self> {
        let Some(mut meta) = Fields(file).find(b"meta") else {
            return Err(match Fields(file).find(b"moov") {
                Some(_) => Fault::unsupported("a sequence with no still picture"),
                None => Fault::Truncated,
            });
        };
        meta.version_and_flags()?;
        let required = |code: &Code| {
            let name = code.escape_ascii();
            meta.find(code).ok_or_else(|| Fault::damaged(format_args!("it has no {name} box")))
        };
        let mut primary = required(b"pitm")?;
        let (version, _) = primary.version_and_flags()?;
        let inline = meta.find(b"idat").map_or(&[][..], |data| data.0);
        let mut items =
            Self { file, inline, primary: primary.id(version > 0)?, items: BTreeMap::new() };
        items.read_kinds(required(b"iinf")?)?;
        items.read_locations(required(b"iloc")?)?;
        items.read_properties(required(b"iprp")?)?;
        meta.find(b"iref").map_or(Ok(()), |references| items.read_references(references))?;
        Ok(items)
    }

    fn read_kinds(&mut self, mut list: Fields<'a>) -> Decoded<()> {
        let (version, _) = list.version_and_flags()?;
        list.id(version > 0)?;
        for (_, mut entry) in list.boxes().take(ITEMS) {
            let (version @ 2.., flags) = entry.version_and_flags()? else { continue };
            let (id, _protection) = (entry.id(version > 2)?, entry.number(2)?);
            let (kind, is_subordinate) = (entry.code()?, flags & 1 != 0);
            self.items.insert(id, Item { id, kind, is_subordinate, ..Item::default() });
        }
        Ok(())
    }

    fn read_locations(&mut self, mut list: Fields<'a>) -> Decoded<()> {
        let ((version, _), sizes) = (list.version_and_flags()?, list.number(2)?);
        let [offset, length, base, index] = [12, 8, 4, 0].map(|shift| sizes >> shift & 15);
        let widths = [if version > 0 { index } else { 0 }, offset, length];
        for _ in 0..list.id(version > 1)? {
            let id = list.id(version > 1)?;
            let method = if version > 0 { list.number(2)? & 15 } else { 0 };
            let (_file, base, count) = (list.number(2)?, list.number(base)?, list.number(2)?);
            let extents = Fields(list.bytes(count * widths.iter().sum::<u64>())?);
            if let Some(item) = self.items.get_mut(&id) {
                item.location = Some(Location { method, base, extents, widths });
            }
        }
        Ok(())
    }

    fn read_properties(&mut self, boxes: Fields<'a>) -> Decoded<()> {
        let properties = boxes.find(b"ipco").into_iter().flat_map(Fields::boxes);
        let properties = Vec::from_iter(properties.take(1 << 15));
        for (_, mut list) in boxes.boxes().filter(|(code, _)| code == b"ipma") {
            let (version, flags) = list.version_and_flags()?;
            // The highest bit says whether the property is essential.
            let (width, mask) = if flags & 1 == 0 { (1, 0x7F) } else { (2, 0x7FFF) };
            for _ in 0..list.u32()? {
                let mut item = self.items.get_mut(&list.id(version > 0)?);
                for _ in 0..list.number(1)? {
                    let index = ((list.number(width)? & mask) as usize).wrapping_sub(1);
                    if let Some(item) = item.as_mut().filter(|it| it.properties.len() < PROPERTIES)
                    {
                        item.properties.extend(properties.get(index));
                    }
                }
            }
        }
        Ok(())
    }

    fn read_references(&mut self, mut list: Fields<'a>) -> Decoded<()> {
        let is_wide = list.version_and_flags()?.0 > 0;
        for (kind, mut entry) in list.boxes() {
            let from = entry.id(is_wide)?;
            for _ in 0..entry.number(2)? {
                let to = entry.id(is_wide)?;
                if let Some(item) =
                    self.items.get_mut(&from).filter(|it| it.references.len() < ITEMS)
                {
                    item.references.push((kind, to));
                    item.is_subordinate |= matches!(&kind, b"thmb" | b"auxl");
                }
                if let Some(item) = self.items.get_mut(&to) {
                    item.is_subordinate |= &kind == b"dimg";
                }
            }
        }
        Ok(())
    }

    pub(super) fn get(&self, id: u64) -> Decoded<&Item<'a>> {
        self.items.get(&id).ok_or_else(|| Fault::damaged("it refers to a part that it lacks"))
    }

    pub(super) fn primary(&self) -> Decoded<&Item<'a>> {
        self.get(self.primary)
    }

    pub(super) fn alpha_of(&self, picture: &Item<'_>) -> Option<&Item<'a>> {
        self.items.values().find(|item| {
            let name =
                item.property(b"auxC").and_then(|kind| kind.0.get(4..)?.split(|&b| b == 0).next());
            name.is_some_and(|name| ALPHA_NAMES.contains(&name))
                && item.referred(b"auxl").any(|id| id == picture.id)
        })
    }

    /// Whether it is an animation or a burst.
    pub(super) fn has_more_pictures(&self) -> bool {
        let is_picture = |item: &Item<'_>| matches!(&item.kind, b"hvc1" | b"av01" | b"grid");
        Fields(self.file).find(b"moov").is_some()
            || (self.items.values())
                .any(|item| is_picture(item) && !item.is_subordinate && item.id != self.primary)
    }

    pub(super) fn data(&self, item: &Item<'_>) -> Decoded<Vec<u8>> {
        let Some(Location { method, base, mut extents, widths }) = item.location else {
            return Err(Fault::damaged("a part has no data"));
        };
        let source = match method {
            0 => self.file,
            1 => self.inline,
            _ => return Err(Fault::unsupported("data that lies inside another item")),
        };
        let mut data = Vec::new();
        loop {
            let [_index, offset, length] = widths.map(|width| extents.number(width));
            let mut rest = Fields(source);
            rest.bytes(base.saturating_add(offset?))?;
            data.extend_from_slice(match length? {
                0 => rest.0,
                length => rest.bytes(length)?,
            });
            if data.len() > source.len() {
                return Err(Fault::damaged("its parts overlap"));
            }
            if extents.0.is_empty() {
                return Ok(data);
            }
        }
    }
}
