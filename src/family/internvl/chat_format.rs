//! The templates that these models' own `chat()` uses. Their tokenizers ship other ones.

use crate::error::{Result, bail};

const INTERNVL2_SYSTEM: &str = "你是由上海人工智能实验室联合商汤科技开发的书生多模态大模型，英文名叫InternVL, 是一个有用无害的人工智能助手。";
const INTERNVL2_5_SYSTEM: &str = "你是书生·万象，英文名是InternVL，是由上海人工智能实验室、清华大学及多家合作单位联合开发的多模态大语言模型。";

pub(super) struct ChatFormat {
    /// Used when the caller gives no system message.
    system: &'static str,
    /// What goes before and after a turn's role.
    opening: [&'static str; 2],
    closing: &'static str,
    pub(super) stop_tokens: &'static [&'static str],
}

const CHAT_ML: ChatFormat = ChatFormat {
    system: INTERNVL2_5_SYSTEM,
    opening: ["<|im_start|>", "\n"],
    closing: "<|im_end|>\n",
    stop_tokens: &["<|im_end|>"],
};
const HERMES: ChatFormat =
    ChatFormat { system: INTERNVL2_SYSTEM, closing: "<|im_end|>", ..CHAT_ML };

impl ChatFormat {
    pub(super) const NVLM: Self = Self { system: "Answer the questions.", ..CHAT_ML };

    pub(super) fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "internvl2_5" => CHAT_ML,
            "Hermes-2" => HERMES,
            "internlm2-chat" => {
                Self { stop_tokens: &["</s>", "<|im_start|>", "<|im_end|>"], ..HERMES }
            }
            "phi3-chat" => Self {
                opening: ["<|", "|>\n"],
                closing: "<|end|>",
                stop_tokens: &["</s>", "<|endoftext|>", "<|end|>"],
                ..HERMES
            },
            _ => bail!(
                UnsupportedModel,
                "the template {name:?} in config.json is not supported; internvl2_5, Hermes-2, \
                 internlm2-chat and phi3-chat are"
            ),
        })
    }

    pub(super) fn to_jinja(&self) -> String {
        let Self { system, opening: [before, after], closing, .. } = self;
        let turn = |role: &str, content: &str| format!("{before}{role}{after}{content}{closing}");
        [
            "{% if messages[0].role != 'system' %}",
            &turn("system", system),
            "{% endif %}{% for turn in messages %}",
            &turn("{{ turn.role }}", "{{ turn.content }}"),
            "{% endfor %}",
            // Jinja drops a template's last newline, but not one inside a string.
            &format!("{{{{ '{before}assistant{after}' }}}}"),
        ]
        .concat()
    }
}
