"""The prompts that InternVL's and NVLM-D's own `chat()` methods write."""

from dataclasses import dataclass

# The models were trained with these texts, full-width punctuation included.
INTERNVL2_SYSTEM = (
    "你是由上海人工智能实验室联合商汤科技开发的书生多模态大模型，"
    "英文名叫InternVL, 是一个有用无害的人工智能助手。"
)
INTERNVL2_5_SYSTEM = (
    "你是书生·万象，英文名是InternVL，"
    "是由上海人工智能实验室、清华大学及多家合作单位联合开发的多模态大语言模型。"
)
NVLM_SYSTEM = "Answer the questions."


@dataclass
class Template:
    system: str
    opening: str
    closing: str

    def render(self, turns: list[dict[str, str]]) -> str:
        if turns[0]["role"] != "system":
            turns = [{"role": "system", "content": self.system}, *turns]
        history = (self.opening.format(t["role"]) + t["content"] + self.closing for t in turns)
        return "".join(history) + self.opening.format("assistant")


TEMPLATES = {
    "Hermes-2": Template(INTERNVL2_SYSTEM, "<|im_start|>{}\n", "<|im_end|>"),
    "internlm2-chat": Template(INTERNVL2_SYSTEM, "<|im_start|>{}\n", "<|im_end|>"),
    "phi3-chat": Template(INTERNVL2_SYSTEM, "<|{}|>\n", "<|end|>"),
    "internvl2_5": Template(INTERNVL2_5_SYSTEM, "<|im_start|>{}\n", "<|im_end|>\n"),
    # NVLM-D's. Its name and its text were not checked against the published files.
    "chatml": Template(NVLM_SYSTEM, "<|im_start|>{}\n", "<|im_end|>\n"),
}


def internvl_image(views: int, tokens_per_view: int) -> str:
    return "<img>" + "<IMG_CONTEXT>" * (views * tokens_per_view) + "</img>"


def nvlm_image(views: int, tokens_per_view: int) -> str:
    tags = [*(f"<tile_{number}>" for number in range(1, views)), "<tile_global_thumbnail>"]
    body = "".join(tag + "<|vision_pad|>" * tokens_per_view for tag in tags)
    return f"<Image>{body}</Image>"
