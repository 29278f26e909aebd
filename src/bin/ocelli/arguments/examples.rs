//! The examples at the end of each command's help. The tests run them. Their lines fit 80 columns,
//! since the help would fold a longer one.

pub const OCELLI: &str = r#"Examples:
  ocelli run HuggingFaceTB/SmolVLM-256M-Instruct \
    "What is this?" --image photo.jpg
  ocelli extract HuggingFaceTB/SmolVLM-256M-Instruct \
    receipts --json-schema schema.json --output table.csv"#;

pub const RUN: &str = r#"Examples:
  ocelli run HuggingFaceTB/SmolVLM-256M-Instruct \
    "What is this?" --image photo.jpg
  ocelli run HuggingFaceTB/SmolVLM-256M-Instruct \
    "Is there a cat?" -i *.jpg -c yes -c no
  ocelli run HuggingFaceTB/SmolVLM-256M-Instruct \
    "How many cups?" -i photo.jpg -j '{"type": "integer"}'
  cat notes.txt | ocelli run HuggingFaceTB/SmolVLM-256M-Instruct \
    "Sum this up." -"#;

pub const CHAT: &str = "Example:
  ocelli chat HuggingFaceTB/SmolVLM-256M-Instruct --image photo.jpg";

pub const BATCH: &str = "Example:
  ocelli batch HuggingFaceTB/SmolVLM-256M-Instruct -i in.jsonl -o out.jsonl";

pub const EXTRACT: &str = r"Example:
  ocelli extract HuggingFaceTB/SmolVLM-256M-Instruct \
    receipts --json-schema schema.json --output table.csv";

#[cfg(feature = "server")]
pub const SERVE: &str = "Example:
  ocelli serve HuggingFaceTB/SmolVLM-256M-Instruct --port 8080";

pub const INSPECT: &str = r#"Example:
  ocelli inspect HuggingFaceTB/SmolVLM-256M-Instruct "What?" --image photo.jpg"#;

pub const PREPARE: &str = "Example:
  ocelli prepare HuggingFaceTB/SmolVLM-256M-Instruct --out smolvlm";

pub const MODELS: &str = "Examples:
  ocelli models
  ocelli models pull HuggingFaceTB/SmolVLM-256M-Instruct";

pub const LIST: &str = "Example:
  ocelli models list --json";

pub const PULL: &str = "Example:
  ocelli models pull HuggingFaceTB/SmolVLM-256M-Instruct";

pub const REMOVE: &str = "Example:
  ocelli models remove HuggingFaceTB/SmolVLM-500M-Instruct";

pub const PRUNE: &str = "Example:
  ocelli models prune --days 7";

pub const SETUP: &str = "Example:
  ocelli setup";

pub const DOCTOR: &str = "Example:
  ocelli doctor --json";

pub const COMPLETIONS: &str = "Examples:
  ocelli completions bash > ocelli.bash
  ocelli completions zsh > _ocelli";
