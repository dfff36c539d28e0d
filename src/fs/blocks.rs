//! Finding a server's blocks in a local file, wherever they have moved, by the CRC that POSIX `cksum` prints.

use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use crc_fast::CrcAlgorithm;

const POLYNOMIAL: u32 = 0x04c1_1db7;
/// Each block costs the server two processes.
const USUAL_BLOCK_COUNT: u64 = 200;
const MOST_BLOCKS: u64 = 1 << 16;
const BLOCK_LENGTHS: Range<u64> = (32 << 10)..(1 << 20);
/// In content that matches nothing, the search jumps further and further, up to this many blocks.
const LONGEST_JUMP: u64 = 16;
/// Of one range, so that progress shows and a resumed copy goes on near where it was.
const LONGEST_RANGE: u64 = 128 << 20;

/// Of each whole block of a server's file, in order.
#[derive(Clone)]
pub struct BlockSums {
    length: u64,
    sums: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FoundBlock {
    offset: u64,
    sum: u32,
}

/// Bytes of the new file that the old one has too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SharedRange {
    pub old_offset: u64,
    pub new_offset: u64,
    pub length: u64,
}

pub fn block_length(size: u64) -> u64 {
    (size / USUAL_BLOCK_COUNT).clamp(BLOCK_LENGTHS.start, BLOCK_LENGTHS.end).max(size / MOST_BLOCKS)
}

/// Without the final inversion, so that it is linear and can roll.
fn crc(bytes: &[u8]) -> u32 {
    !(crc_fast::checksum(CrcAlgorithm::Crc32Cksum, bytes) as u32)
}

/// `cksum` runs on over the bytes of the length, and inverts the result. This undoes both.
fn without_length(cksum: u32, length: u64) -> u32 {
    let mut sum = !cksum;
    for byte in length.to_be_bytes().into_iter().skip_while(|byte| *byte == 0) {
        for _ in 0..8 {
            sum = if sum & 1 == 1 { (sum ^ POLYNOMIAL) >> 1 | 1 << 31 } else { sum >> 1 };
        }
        sum ^= u32::from(byte) << 24;
    }
    sum
}

/// The CRC of a window that moves one byte at a time.
struct RollingCrc {
    entering: [u32; 256],
    /// What a byte has added by the time it leaves the window.
    leaving: [u32; 256],
}

impl RollingCrc {
    fn new(length: usize) -> Self {
        let mut window = vec![0; length + 1];
        let of_bit: [u32; 8] = std::array::from_fn(|bit| {
            window[0] = 1 << bit;
            crc(&window)
        });
        Self {
            entering: std::array::from_fn(|byte| crc(&[byte as u8])),
            leaving: std::array::from_fn(|byte| {
                (0..8).filter(|bit| byte >> bit & 1 == 1).fold(0, |sum, bit| sum ^ of_bit[bit])
            }),
        }
    }

    fn roll(&self, sum: u32, leaving: u8, entering: u8) -> u32 {
        sum << 8 ^ self.entering[usize::from((sum >> 24) as u8 ^ entering)] ^ self.leaving[usize::from(leaving)]
    }
}

fn read_window(file: &mut (impl Read + Seek), offset: u64, length: usize, window: &mut Vec<u8>) -> io::Result<()> {
    window.clear();
    file.seek(SeekFrom::Start(offset))?;
    file.take(length as u64).read_to_end(window).map(drop)
}

impl BlockSums {
    pub fn from_cksum(length: u64, printed: &[u32]) -> Self {
        Self { length, sums: printed.iter().map(|sum| without_length(*sum, length)).collect() }
    }

    /// In order, and none overlaps another.
    pub fn find_in(&self, mut file: impl Read + Seek) -> io::Result<Vec<FoundBlock>> {
        let length = self.length as usize;
        let mut known = self.sums.clone();
        known.sort_unstable();
        let mut may_be_known = vec![false; 1 << 16];
        for sum in &known {
            may_be_known[usize::from(*sum as u16)] = true;
        }
        let is_known = |sum: u32| may_be_known[usize::from(sum as u16)] && known.binary_search(&sum).is_ok();
        let rolling = RollingCrc::new(length);
        let mut found = Vec::new();
        let mut window = Vec::with_capacity(3 * length);
        let mut offset = 0;
        let mut misses = 0;
        loop {
            read_window(&mut file, offset, length, &mut window)?;
            if window.len() < length {
                return Ok(found);
            }
            let mut sum = crc(&window);
            if is_known(sum) {
                found.push(FoundBlock { offset, sum });
                (offset, misses) = (offset + self.length, 0);
                continue;
            }
            read_window(&mut file, offset, 3 * length, &mut window)?;
            // Among so many positions, 32 bits match by chance. Two blocks in a row do not.
            let is_block_at = |at: usize| window.get(at..at + length).is_some_and(|it| is_known(crc(it)));
            let shift = (1..length.min(window.len() - length + 1)).find(|shift| {
                sum = rolling.roll(sum, window[shift - 1], window[shift - 1 + length]);
                is_known(sum) && is_block_at(shift + length)
            });
            misses += 1;
            offset += shift.map_or(self.length * (misses / 4).clamp(1, LONGEST_JUMP), |shift| shift as u64);
        }
    }

    /// For an upload: these are the old file's blocks, and they were found in the new one.
    pub fn old_blocks_in_new(&self, found: &[FoundBlock]) -> Vec<SharedRange> {
        let first_with: HashMap<u32, usize> = self.sums.iter().enumerate().rev().map(|(at, sum)| (*sum, at)).collect();
        let mut next = 0;
        let place = |block: &FoundBlock| {
            let index = if self.sums.get(next) == Some(&block.sum) { next } else { *first_with.get(&block.sum)? };
            next = index + 1;
            Some(SharedRange { old_offset: index as u64 * self.length, new_offset: block.offset, length: self.length })
        };
        found.iter().filter_map(place).collect()
    }

    /// For a download: these are the new file's blocks, and they were found in the old one.
    pub fn new_blocks_in_old(&self, found: &[FoundBlock]) -> Vec<SharedRange> {
        let offsets: HashMap<u32, u64> = found.iter().map(|block| (block.sum, block.offset)).collect();
        let place = |(index, sum): (u64, &u32)| {
            Some(SharedRange { old_offset: *offsets.get(sum)?, new_offset: index * self.length, length: self.length })
        };
        (0..).zip(&self.sums).filter_map(place).collect()
    }
}

/// Those that lie within `wanted` in the new file, with neighbours made one.
pub fn joined(ranges: Vec<SharedRange>, wanted: Range<u64>) -> Vec<SharedRange> {
    let mut joined: Vec<SharedRange> = Vec::new();
    for range in
        ranges.into_iter().filter(|it| wanted.start <= it.new_offset && it.new_offset + it.length <= wanted.end)
    {
        let leads_to_it = |last: &&mut SharedRange| {
            (last.old_offset + last.length, last.new_offset + last.length) == (range.old_offset, range.new_offset)
        };
        match joined.last_mut().filter(leads_to_it).filter(|last| last.length < LONGEST_RANGE) {
            Some(last) => last.length += range.length,
            None => joined.push(range),
        }
    }
    joined
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn sums_are_those_of_cksum() {
        // printf 123456789 | cksum
        assert_eq!(without_length(930_766_865, 9), crc(b"123456789"));
        // Long enough for the processor's widest instructions: the bytes 0 to 250, over and over.
        let long: Vec<u8> = (0..=250).cycle().take(10_003).collect();
        assert_eq!(without_length(56_701_181, 10_003), crc(&long));
    }

    fn sums(bytes: &[u8]) -> BlockSums {
        BlockSums { length: 100, sums: bytes.chunks_exact(100).map(crc).collect() }
    }

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn a_splice_costs_a_few_blocks_either_way(seed: u64, at in 0..4000usize, removed in 0..150usize, added in 0..150usize) {
            let mut random = fastrand::Rng::with_seed(seed);
            let old: Vec<u8> = (0..5000).map(|_| random.u8(..)).collect();
            let mut new = old.clone();
            new.splice(at..at + removed, (0..added).map(|_| random.u8(..)));
            let up = sums(&old).old_blocks_in_new(&sums(&old).find_in(io::Cursor::new(&new)).unwrap());
            let down = sums(&new).new_blocks_in_old(&sums(&new).find_in(io::Cursor::new(&old)).unwrap());
            for ranges in [up, down].map(|ranges| joined(ranges, 0..new.len() as u64)) {
                for SharedRange { old_offset, new_offset, length } in &ranges {
                    let part = |bytes: &[u8], offset: &u64| bytes[*offset as usize..][..*length as usize].to_vec();
                    prop_assert_eq!(part(&old, old_offset), part(&new, new_offset));
                }
                prop_assert!(ranges.len() <= 2);
                prop_assert!(ranges.iter().map(|range| range.length).sum::<u64>() + 500 >= new.len() as u64);
            }
        }
    }
}
