//! Small neighbouring entries share one sled key, since sled's memory and start-up grow with its number of keys.

use std::collections::BTreeMap;
use std::ops::Range;

use sled::{Batch, Db, Result};

use super::keys::shared_length;
use crate::store::transaction::Writes;

/// Each entry is the rest of its key, then its value, both after a length byte.
fn unpack(mut bytes: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut part = move || {
        let (length, rest) = bytes.split_first()?;
        let (part, rest) = rest.split_at_checked((*length).into())?;
        bytes = rest;
        Some(part)
    };
    std::iter::from_fn(move || Some((part()?, part()?)))
}

pub fn get(tree: &Db, key: &[u8]) -> Result<Option<Vec<u8>>> {
    let Some(length) = shared_length(key) else { return Ok(tree.get(key)?.map(|value| value.to_vec())) };
    let pack = tree.get(&key[..length])?.unwrap_or_default();
    Ok(unpack(&pack).find(|(rest, _)| *rest == &key[length..]).map(|(_, value)| value.to_vec()))
}

pub fn each_entry(tree: &Db, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
    for entry in tree.iter() {
        let (key, value) = entry?;
        if shared_length(&key).is_some() {
            for (rest, value) in unpack(&value) {
                visit(&[&key, rest].concat(), value);
            }
        } else {
            visit(&key, &value);
        }
    }
    Ok(())
}

/// The keys of one kind in `range`.
pub fn keys(tree: &Db, range: &Range<Vec<u8>>, backward: bool) -> impl Iterator<Item = Result<Vec<u8>>> {
    let shared = shared_length(&range.start);
    let stored = tree.range(&range.start[..shared.unwrap_or(range.start.len())]..&range.end[..]);
    let stored: Box<dyn Iterator<Item = _>> = if backward { Box::new(stored.rev()) } else { Box::new(stored) };
    stored.flat_map(move |entry| match entry {
        Ok((start, pack)) if shared.is_some() => {
            let keys = unpack(&pack).map(|(rest, _)| [&start, rest].concat());
            let mut keys: Vec<_> = keys.filter(|key| range.contains(key)).map(Ok).collect();
            if backward {
                keys.reverse();
            }
            keys
        }
        entry => vec![entry.map(|(key, _)| key.to_vec())],
    })
}

pub fn batch(tree: &Db, writes: &Writes) -> Result<Batch> {
    let mut batch = Batch::default();
    let mut packs = BTreeMap::<&[u8], Vec<_>>::new();
    for (key, value) in writes {
        match (shared_length(key), value) {
            (Some(length), _) => packs.entry(&key[..length]).or_default().push((&key[length..], value)),
            (None, Some(value)) => batch.insert(key.as_slice(), value.as_slice()),
            (None, None) => batch.remove(key.as_slice()),
        }
    }
    for (start, changes) in packs {
        let earlier = tree.get(start)?.unwrap_or_default();
        let mut entries: BTreeMap<_, _> = unpack(&earlier).collect();
        for (rest, value) in changes {
            match value {
                Some(value) => entries.insert(rest, value),
                None => entries.remove(rest),
            };
        }
        let parts = entries.into_iter().flat_map(<[&[u8]; 2]>::from);
        match parts.flat_map(|part| [part.len() as u8].into_iter().chain(part.iter().copied())).collect::<Vec<_>>() {
            pack if pack.is_empty() => batch.remove(start),
            pack => batch.insert(start, pack),
        }
    }
    Ok(batch)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::keys;
    use super::*;
    use crate::model::job::Status;
    use crate::store::Scope;

    proptest! {
            #![proptest_config(crate::seeded(30))]

            #[test]
            fn packed_keys_behave_as_plain_ones(
                rounds in prop::collection::vec(prop::collection::vec((0..900u64, any::<bool>()), 0..300), 1..4),
                (low, span, backward) in (0..900u64, 1..900u64, any::<bool>()),
            ) {
                let id = |number: u64| keys::id(&(u128::from(number) << 108).to_be_bytes());
                let kinds: [&dyn Fn(u64) -> Vec<u8>; 3] = [&|number| keys::index(&Scope::All, Status::Failed, number), &id, &keys::job];
                let tree = sled::Config::new().temporary(true).open().unwrap();
    let mut plain = Writes::new();
                for round in rounds {
                    let write = |&(number, is_set): &(u64, bool)| kinds.map(|key| (key(number), is_set.then(|| number.to_string().into_bytes())));
                    let writes: Writes = round.iter().flat_map(write).collect();
                    tree.apply_batch(batch(&tree, &writes).unwrap()).unwrap();
                    plain.extend(writes);
                }
                for (key, value) in &plain {
                    prop_assert_eq!(&get(&tree, key).unwrap(), value);
                }
                for range in kinds.map(|key| key(low)..key(low + span)) {
                    let mut expected: Vec<_> = plain.range(range.clone()).filter(|(_, value)| value.is_some()).map(|(key, _)| key.clone()).collect();
                    if backward {
                        expected.reverse();
                    }
                    prop_assert_eq!(keys(&tree, &range, backward).collect::<Result<Vec<_>>>().unwrap(), expected);
                }
            }
        }
}
