//! A request's messages.

use super::json::{Json, Object, Unused};
use super::pictures::{PICTURE_LISTS, PICTURE_TYPES, Pictures, SOURCES};
use crate::error::{Result, bail, shortened};
use crate::image::Image;
use crate::text::{Message, Part, Role, check_part_count, check_text_bytes};

/// What clients keep in a message or a part for their own use.
const BOOKKEEPING: &[&str] = &["cache_control", "id", "status", "type"];
pub(super) const OTHER_MEDIA: &[&str] = &["videos", "audios"];

pub(super) struct Turns<'a> {
    pub messages: Vec<Message>,
    pub pictures: Pictures<'a>,
    pub unused: Unused,
    /// The request's own `images`.
    listed: PictureList,
    parts: usize,
    text_bytes: usize,
}

/// Pictures that stand beside the content, which may say where each belongs.
#[derive(Default)]
struct PictureList {
    images: Vec<Image>,
    is_placed: Vec<bool>,
    next: usize,
}

impl PictureList {
    fn place(&mut self, index: Option<usize>) -> Result<Image> {
        let at = index.unwrap_or(self.next);
        let Some(image) = self.images.get(at) else {
            bail!(
                InvalidArgument,
                "this part has no picture, and \"images\" has {}; give the part an \"image\", or add to that list",
                self.images.len()
            );
        };
        (self.is_placed[at], self.next) = (true, at + 1);
        Ok(image.clone())
    }

    /// All the pictures if the content placed none, and none if it placed them all.
    fn unplaced(self) -> Result<Vec<Part>> {
        match self.is_placed.iter().filter(|&&is_placed| is_placed).count() {
            0 => Ok(self.images.into_iter().map(Part::Image).collect()),
            placed if placed == self.images.len() => Ok(Vec::new()),
            placed => bail!(
                InvalidArgument,
                "\"images\" has {} pictures, and the content places {placed}; add a {{\"type\": \"image\"}} for each",
                self.images.len()
            ),
        }
    }
}

impl<'a> Turns<'a> {
    pub fn new(pictures: Pictures<'a>) -> Self {
        let (unused, listed) = Default::default();
        Self { messages: Vec::new(), pictures, unused, listed, parts: 0, text_bytes: 0 }
    }

    pub fn read(&mut self, messages: Json<'_>, request: &mut Object<'_>) -> Result<()> {
        if !messages.is_list() {
            bail!(InvalidArgument, "\"messages\" is not a list; put them in square brackets");
        }
        self.listed = self.picture_list(request)?;
        if let Some(system) = request.take("system").filter(|system| !system.is_empty()) {
            let parts = self.content(system, "system", &mut PictureList::default())?;
            self.messages.push(Message { parts, ..Message::new(Role::System) });
        }
        for (index, message) in messages.items()?.into_iter().enumerate() {
            self.add(message, &format!("messages[{index}]"))?;
        }

        let unplaced = std::mem::take(&mut self.listed).unplaced()?;
        let mut questions = self.messages.iter_mut().filter(|message| message.role == Role::User);
        match (questions.next(), questions.next()) {
            (Some(only), None) => drop(only.parts.splice(..0, unplaced)),
            _ if unplaced.is_empty() => {}
            _ => bail!(
                InvalidArgument,
                "it is unclear which message \"images\" belongs to; move the list into that message"
            ),
        }
        Ok(())
    }

    fn add(&mut self, message: Json<'_>, place: &str) -> Result<()> {
        let mut opening = || {
            self.count_part()?;
            let mut members = message.object()?;
            let role = role(&mut members)?;
            let (content, own) = (members.take("content"), self.picture_list(&mut members)?);
            members.pass_over(BOOKKEEPING);
            // Its words are under another name.
            if content.is_none() && !members.is_empty() {
                return Err(members.lacks("content"));
            }
            self.unused.note(members, place, PICTURE_LISTS);
            Ok((role, content, own))
        };
        let (role, content, mut own) = opening().map_err(|error| error.within(place))?;
        let content =
            content.map(|content| self.content(content, &format!("{place}.content"), &mut own));
        let content = content.transpose()?.unwrap_or_default();
        let parts = [own.unplaced().map_err(|error| error.within(place))?, content].concat();
        self.messages.push(Message { parts, ..Message::new(role) });
        Ok(())
    }

    fn picture_list(&mut self, members: &mut Object<'_>) -> Result<PictureList> {
        if let Some((name, _)) = members.take_any(OTHER_MEDIA)?.filter(|(_, list)| !list.is_empty())
        {
            bail!(
                InvalidArgument,
                "{name:?} are not supported; give a video's frames as pictures, and speech as text"
            );
        }
        let mut images = Vec::new();
        if let Some((name, list)) =
            members.take_any(PICTURE_LISTS)?.filter(|(_, list)| !list.is_empty())
        {
            for (index, source) in list.items()?.into_iter().enumerate() {
                self.count_part()?;
                let place = format!("{name}[{index}]");
                let image = self.pictures.read(name, source, &place, &mut self.unused);
                images.push(image.map_err(|error| error.within(place))?);
            }
        }
        Ok(PictureList { is_placed: vec![false; images.len()], images, next: 0 })
    }

    fn content(
        &mut self,
        content: Json<'_>,
        place: &str,
        own: &mut PictureList,
    ) -> Result<Vec<Part>> {
        let parts = content.items().map_err(|error| error.within(place))?.into_iter().enumerate();
        let parts = parts.map(|(index, part)| {
            let place = if content.is_list() { format!("{place}[{index}]") } else { place.into() };
            self.part(part, &place, own).map_err(|error| error.within(place))
        });
        parts.collect()
    }

    fn part(&mut self, part: Json<'_>, place: &str, own: &mut PictureList) -> Result<Part> {
        self.count_part()?;
        if !part.is_object() {
            return self.text(part);
        }
        let mut members = part.object()?;
        // Qwen's examples tell a part by its one member.
        let implied = ["text", "image", "image_url"].into_iter().find(|name| members.has(name));
        let kind = members.take_parsed("type")?.or(implied.map(String::from));
        let kind: String = kind.ok_or_else(|| members.lacks("type"))?;
        let part = match &*kind {
            "text" | "input_text" | "output_text" => {
                let text = members.take_any(&["text", "content"])?;
                self.text(text.ok_or_else(|| members.lacks("text"))?.1)?
            }
            kind if PICTURE_TYPES.contains(&kind) => {
                Part::Image(self.picture(kind, &mut members, place, own)?)
            }
            _ => bail!(
                InvalidArgument,
                "parts of the type {:?} are not supported; use \"text\" and \"image_url\"",
                shortened(&kind)
            ),
        };
        members.pass_over(BOOKKEEPING);
        self.unused.note(members, place, &["page"]);
        Ok(part)
    }

    fn text(&mut self, text: Json<'_>) -> Result<Part> {
        let text: String = text.parse()?;
        self.text_bytes += text.len();
        check_text_bytes(self.text_bytes).map(|()| Part::Text(text))
    }

    fn picture(
        &mut self,
        kind: &str,
        members: &mut Object<'_>,
        place: &str,
        own: &mut PictureList,
    ) -> Result<Image> {
        let (index, page) = (members.take_count("index")?, members.take_count("page")?);
        let image = match self.pictures.take(kind, members, place, &mut self.unused)? {
            Some(image) => image,
            None if own.images.is_empty()
                && self.listed.images.is_empty()
                && !members.is_empty() =>
            {
                bail!(
                    InvalidArgument,
                    "this part has no picture; give it as one of {}",
                    SOURCES.join(", ")
                )
            }
            None if own.images.is_empty() => self.listed.place(index)?,
            None => own.place(index)?,
        };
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

    fn count_part(&mut self) -> Result<()> {
        self.parts += 1;
        check_part_count(self.parts)
    }
}

fn role(members: &mut Object<'_>) -> Result<Role> {
    // LangChain has the role as the type.
    let role = members.take("role").or_else(|| members.take("type"));
    let name = role.ok_or_else(|| members.lacks("role"))?.parse::<String>()?.to_lowercase();
    let calls = members.take_any(&["tool_calls", "function_call"])?;
    if calls.is_some_and(|(_, calls)| !calls.is_empty()) || ["tool", "function"].contains(&&*name) {
        bail!(
            InvalidArgument,
            "tool calls and their results are not supported; write them as text"
        );
    }
    Ok(match &*name {
        "system" | "developer" => Role::System,
        "user" | "human" => Role::User,
        "assistant" | "ai" => Role::Assistant,
        _ => bail!(
            InvalidArgument,
            "there is no role {:?}; use system, user or assistant",
            shortened(&name)
        ),
    })
}
