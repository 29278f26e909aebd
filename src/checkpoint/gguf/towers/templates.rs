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

/// Takes each message as a list of parts, and hands it to `template` as one string.
pub(super) fn with_parts_joined(template: &str, picture: &str) -> String {
    const JOINING: &str = r"{%- set joined = namespace(turns=[]) -%}
{%- for turn in messages -%}
  {%- set text -%}
    {%- for part in turn.content -%}
      {{- PICTURE if part.type == 'image' else part.text -}}
    {%- endfor -%}
  {%- endset -%}
  {%- set joined.turns = joined.turns + [{'role': turn.role, 'content': text}] -%}
{%- endfor -%}
{%- set messages = joined.turns %}
";
    JOINING.replace("PICTURE", &format!("{picture:?}")) + template
}
