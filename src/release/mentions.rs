//! Finds the names of images in text of any format, by their place in its bytes.

use std::ops::Range;

use anyhow::Result;
use regex::bytes::Regex;

use crate::image::Reference;
use crate::support::lossless;

pub struct Mention {
    /// Without a digest that is malformed.
    pub reference: Reference,
    pub line: usize,
    /// What follows the tag: `@sha256:…`, or nothing.
    pub pin: Range<usize>,
    /// It stands where only a node image can, as under `nodes` in a kind config.
    pub is_node: bool,
    /// Its tag or digest is made of a variable.
    pub is_template: bool,
}

pub struct Scanner {
    name: Regex,
    node_key: Regex,
    image_key: Regex,
    nodes_key: Regex,
    kind_config: Regex,
}

impl Scanner {
    pub fn new() -> Result<Self> {
        let regex = |pattern: &str| Regex::new(&format!("(?-u){pattern}"));
        Ok(Self {
            name: regex(r"(\w(?:[\w.-]*(?::\d+)?/)*(?:[\w.-]*\w)?(?::\w(?:[\w.-]*\w)?)?)(@sha256:[[:xdigit:]]*)?")?,
            // kind's own flag, helm/kind-action's input, and Cluster API's field.
            node_key: regex(
                r#"(?:\bkind\s+create\s+cluster(?:\\\r?\n|[^\n;&|])*?--image[= \t]|\b(?:node_image|customImage)"?:)[ \t"']*"#,
            )?,
            image_key: regex(r#"\bimage"?:[ \t]*(?:&\S+[ \t]+)?["']?"#)?,
            nodes_key: regex(r#"\bnodes"?:"#)?,
            kind_config: regex(r"kind\.x-k8s\.io/")?,
        })
    }

    pub fn mentions(&self, text: &[u8]) -> Vec<Mention> {
        let node_places = self.node_places(text);
        let (mut line, mut counted) = (1, 0);
        let mut mentions = Vec::new();
        for found in self.name.captures_iter(text) {
            let Some(name) = found.get(1) else { continue };
            let pin = found.get(2).map_or(name.end()..name.end(), |pin| pin.range());
            let (before, after) = (&text[..name.start()], &text[pin.end..]);
            let is_node = node_places.contains(&name.start());
            let is_template = is_variable(after);
            let is_tail = before.ends_with(b"/") && !before.ends_with(b"docker://");
            if is_tail || !(is_node || name.as_bytes().contains(&b'/') || name.as_bytes().contains(&b':')) {
                continue;
            }
            let parse = |end: usize| lossless::decode(&text[name.start()..end]).parse::<Reference>();
            let Ok(reference) = parse(pin.end).or_else(|_| parse(name.end())) else { continue };
            // A repository's bare name in prose runs nothing.
            if is_node || is_template || reference.tag.is_some() || !pin.is_empty() {
                line += text[counted..name.start()].iter().filter(|byte| **byte == b'\n').count();
                counted = name.start();
                mentions.push(Mention { reference, line, pin, is_node, is_template });
            }
        }
        mentions
    }

    /// The offsets at which a name can only be a node image's.
    fn node_places(&self, text: &[u8]) -> Vec<usize> {
        let mut places: Vec<usize> = self.node_key.find_iter(text).map(|key| key.end()).collect();
        if !self.kind_config.is_match(text) {
            return places;
        }
        // The indentation of the `nodes` key that this line is under. A config may be part of a workflow.
        let (mut nodes, mut offset) = (None, 0);
        for line in text.split_inclusive(|byte| *byte == b'\n') {
            let content = line.trim_ascii_start();
            let indent = line.len() - content.len();
            if !content.is_empty() && !content.starts_with(b"#") {
                nodes = nodes.filter(|nodes| indent > *nodes || (indent == *nodes && content.starts_with(b"- ")));
                nodes = nodes.or(self.nodes_key.is_match(line).then_some(indent));
                places.extend(nodes.iter().flat_map(|_| self.image_key.find_iter(line)).map(|key| offset + key.end()));
            }
            offset += line.len();
        }
        places
    }
}

/// Whether a name goes on with a variable of a shell, of make, or of a template or format string.
fn is_variable(after: &[u8]) -> bool {
    let joint = after.iter().take_while(|byte| b":@.-/".contains(byte)).count();
    matches!(after.get(joint), Some(b'$' | b'{' | b'%')) || (joint > 0 && after.get(joint) == Some(&b'<'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str) -> Vec<String> {
        let show = |mention: Mention| {
            let flags = [(mention.is_node, " node"), (mention.is_template, " template")];
            let flags: String = flags.iter().filter(|(set, _)| *set).map(|(_, flag)| *flag).collect();
            format!("{} {}{flags}", mention.line, mention.reference)
        };
        Scanner::new().unwrap().mentions(text.as_bytes()).into_iter().map(show).collect()
    }

    #[test]
    fn finds_where_a_name_ends() {
        for text in [
            "Use r.test:5/n:v1.2.",
            "${I:-r.test:5/n:v1.2}",
            "`r.test:5/n:v1.2`,",
            "docker://r.test:5/n:v1.2@sha256:ab",
        ] {
            assert_eq!(found(text), ["1 r.test:5/n:v1.2"], "{text}");
        }
        assert_eq!(found("kindest/node, https://hub.test/kindest/node:v1 $HOST/kindest/node:v1"), [""; 0]);
        for text in ["r.test/n:${{ matrix.v }}", "r.test/n:v$V", "r.test/n:v1.{}", "r.test/n:v1@${D}", "r.test/n:<tag>"]
        {
            assert!(found(text)[0].ends_with("template"), "{text}");
        }
    }

    #[test]
    fn knows_where_node_images_stand() {
        let text = "apiVersion: kind.x-k8s.io/v1alpha4\nnodes:\n- role: worker\n\n  image: 'r.test/a:1'\nother:\n  image: r.test/b:1\n\
            kind create cluster \\\n --image=r.test/c:1; run --image r.test/d:1\nnode_image: r.test/e\n";
        let expected = ["5 r.test/a:1 node", "7 r.test/b:1", "9 r.test/c:1 node", "9 r.test/d:1", "10 r.test/e node"];
        assert_eq!(found(text), expected);
    }
}
