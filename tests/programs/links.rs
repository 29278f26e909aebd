//! The links of the README, the changelog and the manual lead somewhere.

use std::fs;

use regex::Regex;

use super::samples::pages;
use super::*;

/// Without fenced blocks, where neither a link nor a heading is one.
fn prose(markdown: &str) -> String {
    markdown.split("```").step_by(2).collect()
}

/// As GitHub makes them.
fn anchors(markdown: &str) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    };
    prose(markdown).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

fn broken_links(page: &Path, markdown: &str) -> Vec<String> {
    let is_broken = |target: &String| {
        let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
        let path = if file.is_empty() { page.into() } else { page.with_file_name(file) };
        let has_anchor = || anchors(&fs::read_to_string(&path).unwrap()).contains(&anchor.into());
        !path.exists() || (!anchor.is_empty() && !has_anchor())
    };
    let (link, prose) = (Regex::new(r"\]\(([^):\s]+)\)").unwrap(), prose(markdown));
    link.captures_iter(&prose).map(|found| found[1].into()).filter(is_broken).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let broken =
        pages().into_iter().chain([Path::new(ROOT).join("CHANGELOG.md")]).flat_map(|page| {
            let links = broken_links(&page, &fs::read_to_string(&page).unwrap());
            links.into_iter().map(move |link| format!("{}: {link}", page.display()))
        });
    let broken = Vec::from_iter(broken);
    assert!(broken.is_empty(), "\n{}", broken.join("\n"));

    let sample = "[a](gone.md) [b](README.md#gone) [c](README.md#ocelli) [d](https://example.org)";
    assert_eq!(broken_links(&Path::new(ROOT).join("x.md"), sample), ["gone.md", "README.md#gone"]);
}
