//! Replacing exact text in a file's content.

use memchr::memmem;

use super::EditedFile;
use crate::config::check_size;
use crate::error::{Result, fail};
use crate::masks;
use crate::output::text::decode;

const MOST_COMPARED: usize = 1 << 28;

/// Where `old` stands, overlapping or not, without cutting a character or a secret in two.
fn occurrences<'a>(
    file: &EditedFile,
    content: &'a [u8],
    old: &'a [u8],
    is_text: bool,
) -> impl Iterator<Item = usize> + use<'a> {
    let mut inside = vec![false; content.len() + 1];
    let secrets = [masks::current().places(content), file.own_masks.places(content)].concat();
    for secret in secrets {
        inside[secret.start + 1..secret.end].fill(true);
    }
    // Only in these can the end of one character be another.
    if is_text && file.encoding != encoding_rs::UTF_8 && !file.encoding.is_single_byte() {
        let mut at = 0;
        while at < content.len() {
            let is_whole =
                |length: &usize| content.get(at..at + length).is_some_and(|it| !decode(it, file.encoding).lossy);
            let length = (1..=4).find(is_whole).unwrap_or(1);
            inside[at + 1..at + length].fill(true);
            at += length;
        }
    }
    let finder = memmem::Finder::new(old);
    let mut from = 0;
    let all =
        std::iter::from_fn(move || finder.find(content.get(from..)?).map(|at| from + at).inspect(|at| from = at + 1));
    all.filter(move |at| !inside[*at] && !inside[at + old.len()])
}

pub fn substitute(
    file: &EditedFile,
    content: &[u8],
    [old, new]: [&[u8]; 2],
    everywhere: bool,
    is_text: bool,
) -> Result<Vec<u8>> {
    if old.is_empty() {
        return Err(fail!("bad_argument-empty", name = "old_string"));
    }
    let path = &file.end.path;
    let mut places = Vec::new();
    let mut count = 0;
    // Checking each of a long text's overlaps with itself would take quadratic time.
    for at in occurrences(file, content, old, is_text) {
        places.extend(places.last().is_none_or(|last| at >= last + old.len()).then_some(at));
        count += 1;
        if (count - places.len()).saturating_mul(old.len()) > MOST_COMPARED {
            return Err(fail!("multiple_matches", path = path, count = count));
        }
    }
    if places.is_empty() {
        let differs_by_line_ends = old.contains(&b'\n') && !old.contains(&b'\r') && content.contains(&b'\r');
        return Err(match differs_by_line_ends {
            true => fail!("oldstring_not_found-crlf", path = path),
            false => fail!("oldstring_not_found", path = path),
        });
    } else if !everywhere && count > 1 {
        return Err(fail!("multiple_matches", path = path, count = count));
    }
    let size = content.len() - places.len() * old.len() + places.len().saturating_mul(new.len());
    check_size("content", size, file.most_bytes, "stdin")?;
    let mut edited = Vec::with_capacity(size);
    let mut from = 0;
    for at in places {
        edited.extend_from_slice(&content[std::mem::replace(&mut from, at + old.len())..at]);
        edited.extend_from_slice(new);
    }
    edited.extend_from_slice(&content[from..]);
    Ok(edited)
}
