//! Each key's place among the distinct keys, in ascending order.

use crate::parallel::{self, pieces};
use crate::simd::{prefetch, with_lanes};
use foldhash::quality::RandomState;
use std::hash::BuildHasher;
use std::ops::Range;

/// How many rows ahead scattered memory is asked for.
const AHEAD: usize = 16;
/// The rows in one task, and between two looks for an interruption.
const SPAN: usize = 1 << 16;
const VACANT: usize = usize::MAX;

/// Replaces each value by its number in order of first appearance, and returns each number's value and first
/// row. The table is open-addressed, so that a later row's slot can be fetched early.
pub fn numbered(values: &mut [i64]) -> Vec<(i64, usize)> {
    let (hasher, mut slots, mut firsts) = (RandomState::default(), vec![(0, VACANT); 256], Vec::new());
    let home = |value: i64, size: usize| hasher.hash_one(value) as usize & (size - 1);
    let place = |slots: &[(i64, usize)], value: i64| {
        let mut at = home(value, slots.len());
        while slots[at].1 != VACANT && slots[at].0 != value {
            at = (at + 1) & (slots.len() - 1);
        }
        at
    };
    for rows in pieces(0..values.len(), SPAN) {
        for row in rows {
            if let Some(&later) = values.get(row + AHEAD) {
                prefetch(std::ptr::from_ref(&slots[home(later, slots.len())]).addr());
            }
            let (value, at) = (values[row], place(&slots, values[row]));
            if slots[at].1 == VACANT {
                slots[at] = (value, firsts.len());
                firsts.push((value, row));
            }
            values[row] = slots[at].1 as i64;
            if 2 * firsts.len() > slots.len() {
                for slot in
                    std::mem::replace(&mut slots, vec![(0, VACANT); 2 * firsts.len().next_power_of_two()])
                {
                    if slot.1 != VACANT {
                        let at = place(&slots, slot.0);
                        slots[at] = slot;
                    }
                }
            }
        }
        parallel::poll();
    }
    firsts
}

/// Replaces each number by its place in `sorted`.
fn renumber(numbers: &mut [i64], sorted: impl ExactSizeIterator<Item = usize>) {
    let mut places = vec![0; sorted.len()];
    sorted.enumerate().for_each(|(place, number)| places[number] = place as i64);
    parallel::fill(numbers, SPAN, |_, numbers| numbers.iter_mut().for_each(|at| *at = places[*at as usize]));
}

pub fn integer_ranks(keys: &[i64]) -> Vec<i64> {
    let mut numbers = keys.to_vec();
    let mut distinct = numbered(&mut numbers);
    distinct.iter_mut().enumerate().for_each(|(number, own)| own.1 = number);
    distinct.sort_unstable_by_key(|own| own.0);
    renumber(&mut numbers, distinct.into_iter().map(|own| own.1));
    numbers
}

/// Where each text starts, and where one more would.
fn starts(joined: &[u8]) -> Vec<usize> {
    let after_zeros = |bytes: Range<usize>| {
        let mut found = Vec::with_capacity(bytes.len() / 4 + 1);
        found.extend((bytes.start == 0).then_some(0));
        with_lanes!(V => for (start, chunk) in (bytes.start..).step_by(64).zip(joined[bytes].chunks(64)) {
            let mut zeros = (0..).zip(chunk).fold(0u64, |mask, (at, &byte)| mask | u64::from(byte == 0) << at);
            while zeros != 0 {
                found.push(start + zeros.trailing_zeros() as usize + 1);
                zeros &= zeros - 1;
            }
        });
        found
    };
    let mut starts = parallel::reduce(joined.len(), 16 * SPAN, after_zeros, |all, part| all.extend(part));
    starts.push(joined.len() + 1);
    starts
}

/// As `numbered`, with only the first rows. `None` in the rare case that two texts share a hash.
pub fn numbered_texts<'t>(
    text: impl Fn(usize) -> &'t [u8] + Sync,
    numbers: &mut [i64],
) -> Option<Vec<usize>> {
    let hasher = RandomState::default();
    parallel::fill(numbers, SPAN, |start, hashes| {
        (start..).zip(hashes).for_each(|(row, hash)| *hash = hasher.hash_one(text(row)) as i64)
    });
    let firsts: Vec<usize> = numbered(numbers).into_iter().map(|(_, row)| row).collect();
    let distinct: Vec<&[u8]> = firsts.iter().map(|&row| text(row)).collect();
    let is_its_own = |row: usize| {
        if let Some(later) = numbers.get(row..=row + 2 * AHEAD) {
            prefetch(std::ptr::from_ref(&distinct[later[2 * AHEAD] as usize]).addr());
            prefetch(distinct[later[AHEAD] as usize].as_ptr().addr());
        }
        text(row) == distinct[numbers[row] as usize]
    };
    parallel::reduce(numbers.len(), SPAN, |mut rows| rows.all(is_its_own), |all, part| *all &= part)
        .then_some(firsts)
}

/// For `count` texts with a zero byte between each two. `None` if one holds a zero itself, or as in
/// `numbered_texts`.
pub fn text_ranks(joined: &[u8], count: usize) -> Option<Vec<i64>> {
    let starts = Some(starts(joined)).filter(|starts| starts.len() == count + 1)?;
    let (text, mut numbers) = (|row: usize| &joined[starts[row]..starts[row + 1] - 1], vec![0; count]);
    let distinct: Vec<&[u8]> = numbered_texts(text, &mut numbers)?.into_iter().map(text).collect();
    // Most comparisons are settled by the eight bytes after those that all texts share.
    let shared = distinct.iter().fold(distinct[0].len(), |shared, other| {
        distinct[0][..shared].iter().zip(*other).take_while(|(a, b)| a == b).count()
    });
    let head = |text: &[u8]| {
        (0..8).fold(0u64, |head, at| head << 8 | u64::from(*text.get(shared + at).unwrap_or(&0)))
    };
    let mut sorted: Vec<(u64, usize)> = distinct.iter().map(|text| head(text)).zip(0..).collect();
    sorted.sort_unstable_by_key(|own| own.0);
    sorted.chunk_by_mut(|a, b| a.0 == b.0).for_each(|ties| ties.sort_unstable_by_key(|own| distinct[own.1]));
    renumber(&mut numbers, sorted.into_iter().map(|own| own.1));
    Some(numbers)
}
