//! `nodesmith ls`

use std::cmp::Reverse;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::files::{Which, printable};
use super::{Context, Outcome};
use crate::support::text;
use crate::system::accounts::Accounts;
use crate::tree::{Entry, Kind, Tree};

/// List a directory of an image
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  nodesmith ls node.toml /etc/ssh\n  nodesmith ls oci:out/image /usr --sizes")]
pub struct Args {
    /// A reference, oci:DIR, archive:FILE, docker:NAME or a recipe
    image: String,
    /// A directory or a file in the image
    #[arg(default_value = "/")]
    path: String,
    /// Count all that is below each directory, and list the largest entry first
    #[arg(long)]
    sizes: bool,
    #[command(flatten)]
    which: Which,
}

#[derive(Serialize)]
struct Row<'a> {
    path: &'a str,
    r#type: &'static str,
    mode: String,
    uid: u32,
    gid: u32,
    size: u64,
    target: Option<&'a str>,
}

pub fn run(context: &Context, args: &Args) -> Result<Outcome> {
    let image = args.which.open(context, &args.image)?;
    let (tree, path) = (&image.tree, image.locate(&args.path)?);
    let entries = match tree.entry(&path).filter(|_| !tree.follow(&path).is_some_and(Entry::is_directory)) {
        Some(entry) => vec![(path.as_str(), entry)],
        None => tree.children(&path).collect(),
    };
    let mut rows = Vec::from_iter(entries.into_iter().map(|(path, entry)| row(tree, path, entry, args.sizes)));
    if args.sizes {
        rows.sort_by_key(|row| Reverse(row.size));
    }
    let accounts = Accounts::read(tree)?;
    let cells = |Row { path, r#type, mode, uid, gid, size, target }: &Row| {
        let user = accounts.user_name(*uid).map_or(uid.to_string(), printable);
        let group = accounts.group_name(*gid).map_or(gid.to_string(), printable);
        let ending = target.map_or(if *r#type == "directory" { "/" } else { "" }.to_owned(), |to| format!(" -> {to}"));
        let size = if *r#type == "file" || args.sizes { text::size(*size) } else { String::new() };
        vec![mode.clone(), format!("{user}:{group}"), size, printable(&format!("{path}{ending}"))]
    };
    let mut table = Vec::from_iter(rows.iter().map(cells));
    let total = text::size(rows.iter().map(|row| row.size).sum());
    table.extend(args.sizes.then(|| vec![String::new(), String::new(), total, "in all".to_owned()]));
    context.print(&json!({ "path": path, "entries": rows }), &text::table(&table))?;
    Ok(Outcome::Done)
}

fn row<'a>(tree: &Tree, path: &'a str, entry: &'a Entry, counts_below: bool) -> Row<'a> {
    let size = |entry: &Entry| entry.as_file().map_or(0, |file| file.blob.size);
    let (r#type, target) = match &entry.kind {
        Kind::Directory => ("directory", None),
        Kind::File(_) => ("file", None),
        Kind::Symlink(target) => ("link", Some(target.as_str())),
        _ => ("other", None),
    };
    let below = tree.below(path).filter(|_| counts_below && entry.is_directory()).map(|(_, entry)| size(entry));
    Row {
        path,
        r#type,
        mode: format!("{:04o}", entry.mode),
        uid: entry.uid,
        gid: entry.gid,
        size: size(entry) + below.sum::<u64>(),
        target,
    }
}
