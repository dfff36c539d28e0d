//! The parsers that Convoi wrote, each as a function that takes any bytes and checks what it makes of them.

type Target = (&'static str, fn(&[u8]));

pub const TARGETS: [Target; 6] = [
    ("policy", crate::policy::fuzz),
    ("sftp", crate::fs::fuzz),
    ("runner", crate::exec::fuzz),
    ("known_hosts", crate::ssh::fuzz),
    ("ini", crate::inventory::fuzz),
    ("export", crate::backup::fuzz),
];

#[cfg(test)]
mod tests {
    use super::TARGETS;

    const MUTATIONS: usize = 40;

    fn mutated(seed: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
        let mut input = seed.to_vec();
        let from = random.usize(..seed.len());
        let to = random.usize(..seed.len());
        match random.u8(..3) {
            0 => input[to] = seed[from],
            1 => input.truncate(to),
            _ => drop(input.splice(to..to, seed[from..].iter().copied().take(8))),
        }
        input
    }

    /// The seeds include each input that once made a target fail.
    #[test]
    fn every_target_takes_its_seeds_and_small_changes_to_them() {
        let mut random = fastrand::Rng::with_seed(1);
        for (name, target) in TARGETS {
            let folder = std::fs::read_dir(format!("{}/fuzz/seeds/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
            let mut paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
            paths.sort();
            assert!(!paths.is_empty(), "{name} has no seed");
            for seed in paths.iter().map(|path| std::fs::read(path).unwrap()) {
                target(&seed);
                for _ in 0..MUTATIONS {
                    target(&mutated(&seed, &mut random));
                }
            }
        }
    }
}
