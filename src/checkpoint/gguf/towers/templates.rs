//! Chat templates for files that have none, or one that knows only text.

pub(super) const SMOLVLM: &str = r"<|im_start|>
{%- for turn in messages -%}
  {{- turn.role | capitalize ~ (':' if turn.content[0].type == 'image' else ': ') -}}
  {%- for part in turn.content -%}
    {{- '<image>' if part.type == 'image' else part.text -}}
  {%- endfor -%}
  {{- '<end_of_utterance>\n' -}}
{%- endfor -%}
{{- 'Assistant:' if add_generation_prompt else '' -}}";

pub(super) const GEMMA: &str = r"{{- bos_token -}}
{%- set system = messages[0] if messages[0].role == 'system' else none -%}
{%- for turn in (messages[1:] if system else messages) -%}
  {{- '<start_of_turn>' ~ ('model' if turn.role == 'assistant' else turn.role) ~ '\n' -}}
  {{- system.content[0].text ~ '\n\n' if system and loop.first else '' -}}
  {%- for part in turn.content -%}
    {{- '<start_of_image>' if part.type == 'image' else part.text | trim -}}
  {%- endfor -%}
  {{- '<end_of_turn>\n' -}}
{%- endfor -%}
{{- '<start_of_turn>model\n' if add_generation_prompt else '' -}}";

pub(super) const GEMMA4: &str = r"{{- bos_token -}}
{%- for turn in messages -%}
  {{- '<|turn>' ~ ('model' if turn.role == 'assistant' else turn.role) ~ '\n' -}}
  {%- for part in ([{'text': turn.content}] if turn.content is string else turn.content) -%}
    {{- '<|image|>' if part.type == 'image' else part.text | trim -}}
  {%- endfor -%}
  {{- '<turn|>\n' -}}
{%- endfor -%}
{{- '<|turn>model\n' if add_generation_prompt else '' -}}";

/// A turn's pictures come first.
pub(super) const VICUNA: &str = r"{%- for turn in messages -%}
  {{- '' if turn.role == 'system' else turn.role | upper ~ ': ' -}}
  {%- for part in turn.content if part.type == 'image' %}{{ '<image>\n' }}{% endfor -%}
  {%- for part in turn.content if part.type == 'text' %}{{ part.text }} {% endfor -%}
{%- endfor -%}
{{- 'ASSISTANT:' if add_generation_prompt else '' -}}";

/// This and the next know only text.
pub(super) const CHAT_ML: &str = r"{%- for turn in messages -%}
  {{- '<|im_start|>' ~ turn.role ~ '\n' ~ turn.content ~ '<|im_end|>\n' -}}
{%- endfor -%}
{{- '<|im_start|>assistant\n' if add_generation_prompt else '' -}}";

pub(super) fn qwen2() -> String {
    const SYSTEM: &str = r"{%- if messages[0].role != 'system' -%}
  {{- '<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n' -}}
{%- endif -%}";
    [SYSTEM, CHAT_ML].concat()
}

/// How a family's template shows a picture.
pub(in crate::checkpoint::gguf) struct PictureForm {
    pub(super) placeholder: String,
    /// The placeholder with what goes around it.
    pub(super) whole: String,
}

impl PictureForm {
    /// A template that knows only text gets each picture as part of the text.
    pub(in crate::checkpoint::gguf) fn fitted(&self, template: String) -> String {
        match template.contains(&self.placeholder) {
            true => template,
            false => with_parts_joined(&template, &self.whole),
        }
    }
}

/// Takes each message as a list of parts, and hands it to `template` as one string.
fn with_parts_joined(template: &str, picture: &str) -> String {
    const JOINING: &str = r"{%- set joined = namespace(turns=[]) -%}
{%- for turn in messages -%}
  {%- set text -%}
    {%- for part in ([{'text': turn.content}] if turn.content is string else turn.content) -%}
      {{- PICTURE if part.type == 'image' else part.text -}}
    {%- endfor -%}
  {%- endset -%}
  {%- set joined.turns = joined.turns + [dict(turn, content=text)] -%}
{%- endfor -%}
{%- set messages = joined.turns %}
";
    JOINING.replace("PICTURE", &format!("{picture:?}")) + template
}
