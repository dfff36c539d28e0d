//! Host patterns such as `web[01:20:2].example.org:2222`.

use crate::error::{Result, fail};

const MOST_HOSTS: usize = 1_000_000;

/// Gives the names and the port. `listed` hosts already count toward the limit.
pub fn expand(pattern: &str, listed: usize) -> Result<(Vec<String>, Option<&str>)> {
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
    let mut names = vec![String::new()];
    while let Some((before, after)) = rest.split_once('[') {
        let bad = || fail!("bad_config-range", pattern = pattern);
        let (range, after) = after.split_once(']').ok_or_else(bad)?;
        let room = MOST_HOSTS.saturating_sub(listed) / names.len();
        let values = values(range, room + 1).ok_or_else(bad)?;
        if values.len() > room {
            return Err(fail!("too_large-inventory", pattern = pattern, limit = MOST_HOSTS));
        }
        names =
            names.iter().flat_map(|name| values.iter().map(move |value| format!("{name}{before}{value}"))).collect();
        rest = after;
    }
    Ok((names.into_iter().map(|name| name + rest).collect(), port))
}

fn has_bare_colon(host: &str) -> bool {
    host.split(']').any(|piece| piece.split('[').next().is_some_and(|outside| outside.contains(':')))
}

fn values(range: &str, most: usize) -> Option<Vec<String>> {
    const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    let (first, last, step) = match range.split(':').collect::<Vec<_>>()[..] {
        [first, last] => (first, last, 1),
        [first, last, step] => (first, last, step.parse().ok().filter(|step| *step > 0)?),
        _ => return None,
    };
    let first = if first.is_empty() { "0" } else { first };
    let values: Vec<String> = if let (Ok(from), Ok(to)) = (first.parse::<u64>(), last.parse::<u64>()) {
        let width = if first.starts_with('0') { first.len().min(32) } else { 0 };
        (from..=to).step_by(step).take(most).map(|number| format!("{number:0width$}")).collect()
    } else {
        let index = |letter: &str| LETTERS.find(letter).filter(|_| letter.len() == 1);
        LETTERS.get(index(first)?..=index(last)?)?.chars().step_by(step).map(String::from).collect()
    };
    (!values.is_empty()).then_some(values)
}
