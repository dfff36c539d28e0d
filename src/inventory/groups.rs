//! Nested groups.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::error::{Error, fail};

#[derive(Default)]
pub struct Groups(BTreeMap<String, Group>);

#[derive(Default)]
struct Group {
    members: Vec<String>,
    children: BTreeSet<String>,
}

impl Groups {
    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn declare(&mut self, name: &str) {
        self.0.entry(name.to_owned()).or_default();
    }

    pub fn add_member(&mut self, name: &str, alias: &str) {
        self.0.entry(name.to_owned()).or_default().members.push(alias.to_owned());
    }

    pub fn add_child(&mut self, name: &str, child: &str) {
        self.declare(child);
        self.0.entry(name.to_owned()).or_default().children.insert(child.to_owned());
    }

    /// The longest way down to each group. Groups that contain each other are reported.
    pub fn depths(&self, problems: &mut Vec<Error>) -> HashMap<String, usize> {
        let mut parents: BTreeMap<&String, usize> = self.0.keys().map(|name| (name, 0)).collect();
        for child in self.0.values().flat_map(|group| &group.children) {
            *parents.entry(child).or_default() += 1;
        }
        let mut level: Vec<_> = parents.iter().filter(|(_, count)| **count == 0).map(|(name, _)| *name).collect();
        let mut depths = HashMap::new();
        for depth in 0..self.0.len() {
            for name in std::mem::take(&mut level) {
                depths.insert(name.clone(), depth);
                for child in self.children(name) {
                    if *parents.entry(child).and_modify(|count| *count -= 1).or_default() == 0 {
                        level.push(child);
                    }
                }
            }
        }
        if let Some((name, _)) = depths.iter().filter(|(_, depth)| **depth == DEEPEST + 1).min() {
            problems.push(fail!("too_large-groups", name = name, limit = DEEPEST));
        }
        let looped: Vec<_> = self.0.keys().filter(|name| !depths.contains_key(*name)).take(10).collect();
        if !looped.is_empty() {
            problems.push(fail!("bad_config-group_cycle", names = looped));
        }
        depths
    }

    fn children(&self, name: &str) -> impl Iterator<Item = &String> {
        self.0.get(name).into_iter().flat_map(|group| &group.children)
    }

    pub fn flatten(&self) -> BTreeMap<String, BTreeSet<String>> {
        let members = |name: &String| {
            let mut seen = BTreeSet::from([name]);
            let mut level = vec![name];
            for _ in 0..DEEPEST {
                level =
                    level.iter().flat_map(|group| self.children(group)).filter(|child| seen.insert(child)).collect();
            }
            seen.into_iter().filter_map(|group| self.0.get(group)).flat_map(|group| group.members.clone()).collect()
        };
        self.0.keys().map(|name| (name.clone(), members(name))).collect()
    }
}

/// Of groups within each other.
const DEEPEST: usize = 64;
