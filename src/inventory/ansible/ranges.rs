//! Host patterns such as `web[01:20:2].example.org:2222`.

use crate::error::{Result, fail};

const MOST_HOSTS: usize = 1_000_000;
const LONGEST_PATTERN: usize = 512;

type Values = Box<dyn Iterator<Item = String>>;

/// Counted, before any name is made.
pub struct Expansion<'a> {
    /// Each range, after the text that comes before it.
    ranges: Vec<(&'a str, Values)>,
    end: &'a str,
    pub count: usize,
    pub port: Option<&'a str>,
}

impl Expansion<'_> {
    pub fn names(self) -> Vec<String> {
        let mut names = vec![String::new()];
        for (before, values) in self.ranges {
            let values: Vec<_> = values.collect();
            names = names
                .iter()
                .flat_map(|name| values.iter().map(move |value| format!("{name}{before}{value}")))
                .collect();
        }
        names.into_iter().map(|name| name + self.end).collect()
    }
}

/// `listed` hosts already count toward the limit.
pub fn parse(pattern: &str, listed: usize) -> Result<Expansion<'_>> {
    if pattern.len() > LONGEST_PATTERN {
        return Err(fail!("bad_alias", alias = pattern));
    }
    let (mut rest, port) = match pattern.rsplit_once(':') {
        Some((host, port)) if port.parse::<u32>().is_ok() && (host.ends_with(']') || !has_bare_colon(host)) => {
            (host, Some(port))
        }
        _ => (pattern, None),
    };
    if let Some(address) = rest.strip_prefix('[').and_then(|text| text.strip_suffix(']'))
        && address.parse::<std::net::Ipv6Addr>().is_ok()
    {
        rest = address;
    }

    let mut parts = Vec::new();
    let mut count = 1;
    while let Some((before, after)) = rest.split_once('[') {
        let bad = || fail!("bad_config-range", pattern = pattern);
        let (range, after) = after.split_once(']').ok_or_else(bad)?;
        let values = values(range).ok_or_else(bad)?;
        count = values.size_hint().0.saturating_mul(count);
        if count > MOST_HOSTS.saturating_sub(listed) {
            return Err(fail!("too_large-inventory", pattern = pattern, limit = MOST_HOSTS));
        }
        parts.push((before, values));
        rest = after;
    }
    Ok(Expansion { ranges: parts, end: rest, count, port })
}

fn has_bare_colon(host: &str) -> bool {
    host.split(']').any(|piece| piece.split('[').next().is_some_and(|outside| outside.contains(':')))
}

/// The iterator knows its length.
fn values(range: &str) -> Option<Values> {
    const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    let (first, last, step) = match range.split(':').collect::<Vec<_>>()[..] {
        [first, last] => (first, last, 1),
        [first, last, step] => (first, last, step.parse().ok().filter(|step| *step > 0)?),
        _ => return None,
    };
    let first = if first.is_empty() { "0" } else { first };
    let values: Values = if let (Ok(from), Ok(to)) = (first.parse::<u64>(), last.parse::<u64>()) {
        let width = if first.starts_with('0') { first.len().min(32) } else { 0 };
        Box::new((from..=to).step_by(step).map(move |number| format!("{number:0width$}")))
    } else {
        let index = |letter: &str| LETTERS.find(letter).filter(|_| letter.len() == 1);
        let letters = LETTERS.get(index(first)?..=index(last)?)?.bytes().step_by(step);
        Box::new(letters.map(|letter| char::from(letter).to_string()))
    };
    (values.size_hint().0 > 0).then_some(values)
}
