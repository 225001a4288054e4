//! Bins in shared chunks, so that another thread can read them while more arrive.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Capacity, Place};
use crate::{
    recording::{Recording, Trial},
    wire,
};

/// A chunk that a reader still holds is copied before it changes, so it stays small.
const CHUNK_BINS: usize = 128;
const CHUNK_COUNTS: usize = 1 << 16;

/// Which units a frame counts, and in which order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Layout {
    pub name: String,
    pub units: usize,
}

impl Layout {
    pub fn fits(&self, frame: &wire::Frame) -> bool {
        self.units == frame.counts.len() && self.name == frame.layout
    }
}

impl std::fmt::Display for Layout {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} units of layout {:?}", self.units, self.name)
    }
}

#[derive(Clone, Default)]
pub(super) struct Slot {
    pub lost: bool,
    pub label: Box<[f32]>,
    pub published: Box<[f32]>,
}

/// Consecutive bins of one run; never empty.
#[derive(Clone)]
struct Chunk {
    layout: Arc<Layout>,
    epoch: u64,
    run: u64,
    first_seq: u64,
    counts: Vec<u8>,
    slots: Vec<Slot>,
}

impl Chunk {
    fn last_seq(&self) -> u64 {
        self.first_seq + (self.slots.len() as u64 - 1)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub id: u64,
    pub epoch: u64,
    pub trial: wire::Trial,
}

#[derive(Clone, Default)]
pub struct Bins {
    chunks: VecDeque<Arc<Chunk>>,
    pub(super) marks: VecDeque<Mark>,
    bins: usize,
    counts: usize,
}

/// One layout's part of the history.
pub struct Excerpt {
    pub recording: Recording,
    /// Shaped like the recording's behaviour; NaN where nothing was decoded.
    pub published: Vec<f32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TrialSummary {
    pub id: u64,
    pub first_seq: u64,
    pub go_seq: u64,
    pub end_seq: u64,
    pub direction_rad: Option<f32>,
    pub failed: bool,
    /// Every bin from the go cue to the end is in the history. Only such trials are calibrated on.
    pub complete: bool,
}

impl Bins {
    pub fn len(&self) -> usize {
        self.bins
    }

    pub fn is_empty(&self) -> bool {
        self.bins == 0
    }

    pub fn trial_count(&self) -> usize {
        self.marks.len()
    }

    pub(super) fn push(&mut self, place: &Place, seq: u64, counts: &[u8], slot: Slot) {
        let has_room = |chunk: &Chunk| chunk.slots.len() < CHUNK_BINS && chunk.counts.len() < CHUNK_COUNTS;
        match self.chunks.back_mut() {
            Some(chunk) if chunk.run == place.run && has_room(chunk) => {
                let chunk = Arc::make_mut(chunk);
                chunk.counts.extend_from_slice(counts);
                chunk.slots.push(slot);
            }
            finished => {
                if let Some(chunk) = finished.and_then(Arc::get_mut) {
                    chunk.counts.shrink_to_fit();
                }
                let Place { epoch, run, .. } = *place;
                let (layout, counts, slots) = (place.layout.clone(), counts.to_vec(), vec![slot]);
                self.chunks.push_back(Arc::new(Chunk { layout, epoch, run, first_seq: seq, counts, slots }));
            }
        }
        self.bins += 1;
        self.counts += counts.len();
    }

    pub(super) fn trim(&mut self, capacity: Capacity) {
        while let Some(oldest) = self.chunks.front()
            && (self.bins - oldest.slots.len() >= capacity.bins || self.counts > capacity.counts)
        {
            self.bins -= oldest.slots.len();
            self.counts -= oldest.counts.len();
            self.marks.retain(|mark| mark.epoch != oldest.epoch || mark.trial.go_seq > oldest.last_seq());
            self.chunks.pop_front();
        }
        self.marks.drain(..self.marks.len().saturating_sub(capacity.trials));
    }

    pub(super) fn slot_mut(&mut self, epoch: u64, seq: u64) -> Option<&mut Slot> {
        let chunk =
            self.chunks.iter_mut().rev().find(|chunk| chunk.epoch == epoch && chunk.first_seq <= seq)?;
        let index = (seq <= chunk.last_seq()).then(|| (seq - chunk.first_seq) as usize)?;
        Some(&mut Arc::make_mut(chunk).slots[index])
    }

    fn chunks_of<'a>(&'a self, layout: &'a Layout) -> impl DoubleEndedIterator<Item = &'a Chunk> + Clone {
        self.chunks.iter().map(Arc::as_ref).filter(move |chunk| *chunk.layout == *layout)
    }

    /// The run and `seq` of a layout's newest bin.
    pub fn newest(&self, layout: &Layout) -> Option<(u64, u64)> {
        self.chunks_of(layout).next_back().map(|chunk| (chunk.run, chunk.last_seq()))
    }

    /// The counts of a run, newest first; `None` for a lost bin.
    pub fn rewind(&self, run: u64) -> impl Iterator<Item = Option<&[u8]>> {
        self.chunks.iter().rev().filter(move |chunk| chunk.run == run).flat_map(|chunk| {
            let bins = chunk.counts.chunks_exact(chunk.layout.units).zip(&chunk.slots);
            bins.rev().map(|(counts, slot)| (!slot.lost).then_some(counts))
        })
    }

    /// The layout that has the most bins.
    pub fn main_layout(&self) -> Option<&Layout> {
        commonest(self.chunks.iter().map(|chunk| (&*chunk.layout, chunk.slots.len())))
    }

    /// A layout's trials, each with its bins in `excerpt`'s recording if it is complete.
    pub fn trials(&self, layout: &Layout) -> Vec<(TrialSummary, Option<Trial>)> {
        // For each run, by epoch and first seq: its first bin and its length.
        let mut runs = BTreeMap::<(u64, u64), (usize, u64)>::new();
        let (mut bins, mut run, mut key) = (0, None, (0, 0));
        for chunk in self.chunks_of(layout) {
            if run.replace(chunk.run) != Some(chunk.run) {
                key = (chunk.epoch, chunk.first_seq);
            }
            runs.entry(key).or_insert((bins, 0)).1 += chunk.slots.len() as u64;
            bins += chunk.slots.len();
        }
        let locate = |&Mark { id, epoch, trial }: &Mark| {
            let wire::Trial { first_seq, go_seq, end_seq, direction_rad, failed, .. } = trial;
            runs.range((epoch, 0)..=(epoch, u64::MAX)).next()?;
            let run = runs.range((epoch, 0)..=(epoch, go_seq.min(end_seq - 1))).next_back();
            let found =
                run.filter(|((_, start), (_, length))| end_seq - start <= *length).map(|(key, (bin, _))| {
                    let [first, go, end] =
                        [first_seq, go_seq, end_seq].map(|seq| bin + seq.saturating_sub(key.1) as usize);
                    Trial { id, first, go, end, direction: direction_rad, failed }
                });
            let complete = found.is_some();
            Some((TrialSummary { id, first_seq, go_seq, end_seq, direction_rad, failed, complete }, found))
        };
        self.marks.iter().filter_map(locate).collect()
    }

    pub fn excerpt(&self, layout: &Layout, bin_us: u32) -> Excerpt {
        let slots = || self.chunks_of(layout).flat_map(|chunk| &chunk.slots);
        // A vote, so that a stray label of another width costs nothing.
        let widths = slots().rev().map(|slot| (slot.label.len(), 1)).filter(|&(width, _)| width > 0);
        let outputs = commonest(widths.take(100)).unwrap_or(0);
        let rows = |field: fn(&Slot) -> &[f32]| {
            let unknown = vec![f32::NAN; outputs];
            let known_or_not =
                slots().map(field).map(|row| if row.len() == outputs { row } else { &unknown });
            known_or_not.flatten().copied().collect()
        };
        let mut trials: Vec<_> = self.trials(layout).into_iter().filter_map(|(_, trial)| trial).collect();
        trials.sort_by_key(|trial| trial.go);
        let mut recording = Recording {
            name: layout.name.clone(),
            bin_us,
            units: layout.units,
            counts: Vec::with_capacity(slots().count() * layout.units),
            outputs,
            behavior: rows(|slot| &slot.label),
            trials,
            ..Recording::default()
        };
        let mut run = None;
        for chunk in self.chunks_of(layout) {
            if run.replace(chunk.run) != Some(chunk.run) {
                recording.run_starts.push(recording.bins());
            }
            recording.counts.extend_from_slice(&chunk.counts);
        }
        Excerpt { recording, published: rows(|slot| &slot.published) }
    }
}

fn commonest<T: Ord>(votes: impl Iterator<Item = (T, usize)>) -> Option<T> {
    let mut tally = BTreeMap::new();
    votes.for_each(|(choice, weight)| *tally.entry(choice).or_insert(0) += weight);
    tally.into_iter().max_by_key(|&(_, weight)| weight).map(|(choice, _)| choice)
}
