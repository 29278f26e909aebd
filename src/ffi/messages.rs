//! Message lists.

use std::ffi::c_char;

use super::arguments::{self, Output};
use super::error::{guard, ocelli_error};
use super::handle::{exclusive, free, shared};
use super::image::ocelli_image;
use super::options::ocelli_options;
use super::video::ocelli_video;
use crate::error::{Result, bail};
use crate::storage::without_bom;
use crate::text::{Part, check_text_bytes};
use crate::{ChatRequest, FileAccess, Message, Role};

/// Who speaks in a turn.
#[repr(u32)]
pub enum ocelli_role {
    OCELLI_ROLE_SYSTEM = 1,
    OCELLI_ROLE_USER = 2,
    OCELLI_ROLE_ASSISTANT = 3,
    /// The result of the first call that has none yet. ocelli_messages_begin_tool_result names one.
    OCELLI_ROLE_TOOL = 4,
}

/// Which files JSON messages may name. Whoever writes them can have the model describe those files.
#[repr(u32)]
pub enum ocelli_file_access {
    /// Pictures must be inside the JSON.
    OCELLI_FILES_NONE = 0,
    /// Those inside a folder. No link may lead out of it.
    OCELLI_FILES_WITHIN = 1,
    /// Any that the process can read.
    OCELLI_FILES_ANY = 2,
}

/// A conversation: turns of texts, pictures and clips. A request copies what it needs.
#[derive(Default)]
pub struct ocelli_messages(pub(super) Vec<Message>);

impl ocelli_messages {
    fn add(&mut self, part: Part) -> Result<()> {
        match self.0.last_mut() {
            Some(turn) => turn.parts.push(part),
            None => self.0.push(Message { parts: vec![part], ..Message::new(Role::User) }),
        }
        Ok(())
    }
}

/// Makes an empty list for the caller to free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_messages_new(
    messages: *mut *mut ocelli_messages,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe { Output::new(messages, "messages") }?.hand_over(ocelli_messages(Vec::new())))
}

/// Starts a turn; `role` is an ocelli_role. Adding to an empty list starts a user's turn by itself.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_messages_begin_turn(
    messages: *mut ocelli_messages,
    role: u32,
) -> *mut ocelli_error {
    guard(|| {
        let role = match role {
            _ if role == ocelli_role::OCELLI_ROLE_SYSTEM as u32 => Role::System,
            _ if role == ocelli_role::OCELLI_ROLE_USER as u32 => Role::User,
            _ if role == ocelli_role::OCELLI_ROLE_ASSISTANT as u32 => Role::Assistant,
            _ if role == ocelli_role::OCELLI_ROLE_TOOL as u32 => Role::Tool,
            _ => bail!(InvalidArgument, "the role {role} is not an ocelli_role"),
        };
        // SAFETY: the header's rules.
        unsafe { exclusive(messages, "messages") }?.0.push(Message::new(role));
        Ok(())
    })
}

/// Adds text to the last turn. A control token or an image placeholder in it is only words.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_messages_add_text(
    messages: *mut ocelli_messages,
    text: *const c_char,
    length: usize,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let (mut messages, text) =
            (exclusive(messages, "messages")?, arguments::text(text, length, "text")?);
        // Before the copy.
        check_text_bytes(text.len())?;
        messages.add(Part::Text(text.into()))
    })
}

/// Adds a picture to the last turn, with all its pages. The list shares it, so the caller may free
/// `image` at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_messages_add_image(
    messages: *mut ocelli_messages,
    image: *const ocelli_image,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        exclusive(messages, "messages")?.add(Part::Image(shared(image, "image")?.0.clone()))
    })
}

/// Adds a clip to the last turn. The list shares it, so the caller may free `video` at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_messages_add_video(
    messages: *mut ocelli_messages,
    video: *const ocelli_video,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        exclusive(messages, "messages")?.add(Part::Video(shared(video, "video")?.0.clone()))
    })
}

/// Adds the turns of a JSON list of messages, or of a request that has one as "messages", in any
/// spelling of docs/messages.md. A request's other fields, such as "max_tokens", are set in `options`,
/// so give each request an ocelli_options_clone of those that you reuse. For a list, `options` may be
/// null. `files` is an ocelli_file_access, and relative paths start from `folder`, which is the
/// working folder if it is empty. After an error nothing has changed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_messages_add_json(
    messages: *mut ocelli_messages,
    json: *const c_char,
    json_length: usize,
    files: u32,
    folder: *const c_char,
    folder_length: usize,
    options: *mut ocelli_options,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let mut messages = exclusive(messages, "messages")?;
        let json = arguments::text(json, json_length, "json")?;
        let folder = arguments::text(folder, folder_length, "folder")?.into();
        let access = match files {
            _ if files == ocelli_file_access::OCELLI_FILES_NONE as u32 => FileAccess::None,
            _ if files == ocelli_file_access::OCELLI_FILES_WITHIN as u32 => {
                FileAccess::Within(folder)
            }
            _ if files == ocelli_file_access::OCELLI_FILES_ANY as u32 => FileAccess::Any(folder),
            _ => bail!(InvalidArgument, "`files` is {files}, which is not an ocelli_file_access"),
        };
        let request = if options.is_null() {
            if without_bom(json).trim_start().starts_with('{') {
                bail!(
                    InvalidArgument,
                    "`options` is null, so a request's fields would be lost; give options, or only the list of messages"
                );
            }
            ChatRequest::parse(json, &Default::default(), &access)?
        } else {
            let mut options = exclusive(options, "options")?;
            let request = ChatRequest::parse(json, &options.generation, &access)?;
            options.generation = request.options.clone();
            request
        };
        messages.0.extend(request.messages);
        Ok(())
    })
}

/// Frees the list.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_messages_free(messages: *mut ocelli_messages) {
    // SAFETY: the header's rules.
    unsafe { free(messages) }
}
