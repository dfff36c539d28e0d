//! The difference between two contents, as a unified diff.

use std::time::Duration;

use encoding_rs::Encoding;
use schemars::JsonSchema;
use serde::Serialize;
use similar::{ChangeTag, TextDiff};

use crate::masks::{self, Masks};
use crate::output::text::decode;

/// As git decides.
const SNIFFED_BYTES: usize = 8000;
/// Past it the diff is still right, and no longer the shortest.
const MAX_WAIT: Duration = Duration::from_secs(2);

#[derive(Default, Serialize, JsonSchema)]
pub struct Difference {
    pub added: Option<usize>,
    pub removed: Option<usize>,
    pub diff: Option<String>,
    binary: Option<bool>,
    /// The diff is cut short, or left out for the size of a file.
    pub diff_truncated: Option<bool>,
    lossy: Option<bool>,
    masked: Option<bool>,
}

pub struct Version {
    pub label: String,
    /// `None` when it is too large to be held.
    pub bytes: Option<Vec<u8>>,
    pub encoding: &'static Encoding,
}

pub fn is_binary(bytes: &[u8]) -> bool {
    bytes.iter().take(SNIFFED_BYTES).any(|byte| *byte == 0)
}

/// `budget` is how long the diff may be; with none, only lines are counted.
pub fn between(old: &Version, new: &Version, budget: Option<usize>, own_masks: &Masks) -> Difference {
    let (Some(before), Some(after)) = (&old.bytes, &new.bytes) else {
        return Difference { diff_truncated: Some(true), ..Difference::default() };
    };
    if is_binary(before) || is_binary(after) {
        return Difference { binary: Some(true), ..Difference::default() };
    }
    let before = decode(before, old.encoding);
    let after = decode(after, new.encoding);
    let lines = TextDiff::configure().timeout(MAX_WAIT).diff_lines(&before.text, &after.text);
    let count = |tag| Some(lines.iter_all_changes().filter(|change| change.tag() == tag).count());
    let mut difference = Difference {
        added: count(ChangeTag::Insert),
        removed: count(ChangeTag::Delete),
        lossy: (before.lossy || after.lossy).then_some(true),
        ..Difference::default()
    };
    if let Some(budget) = budget {
        let [old, new] = [old, new].map(|version| version.label.replace(['\n', '\r'], " "));
        let mut diff = lines.unified_diff().header(&old, &new).to_string();
        difference.masked = (masks::current().hide(&mut diff) | own_masks.hide(&mut diff)).then_some(true);
        difference.diff_truncated = (diff.len() > budget).then_some(true);
        diff.truncate(diff.floor_char_boundary(budget));
        difference.diff = Some(diff);
    }
    difference
}
