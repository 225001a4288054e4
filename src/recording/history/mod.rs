//! The recent bins of a live stream, with their labels and trials, in bounded memory.

mod bins;
mod sequence;

use std::{collections::VecDeque, sync::Arc};

pub use bins::{Bins, Excerpt, Layout, TrialSummary};
use bins::{Mark, Slot};
use sequence::Sequencer;
pub use sequence::{Continuity, MAX_FILLED_BINS, Place};

use crate::wire;

/// The most values that a label may have.
pub const MAX_OUTPUTS: usize = 64;
/// How far a label or a trial may run ahead of the frames, which reach us by another connection.
const MAX_LEAD_BINS: u64 = 64;

/// Past any of these, the oldest bins or trials are forgotten.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub bins: usize,
    pub counts: usize,
    pub trials: usize,
}

impl Capacity {
    pub const UNLIMITED: Self = Self { bins: usize::MAX, counts: usize::MAX, trials: usize::MAX };
}

/// Why a label or a trial was not kept.
pub type Ignored = &'static str;

pub struct History {
    capacity: Capacity,
    sequencer: Sequencer,
    bins: Bins,
    early_labels: VecDeque<wire::Behavior>,
    last_trial_id: u64,
}

impl History {
    pub fn new(capacity: Capacity) -> Self {
        let (sequencer, bins, early_labels) = Default::default();
        Self { capacity, sequencer, bins, early_labels, last_trial_id: 0 }
    }

    /// All that is held. A clone is cheap, and does not change afterwards.
    pub fn bins(&self) -> &Bins {
        &self.bins
    }

    /// The newest bin of the established stream, which a stray frame does not move.
    pub fn head(&self) -> Option<&Place> {
        self.sequencer.established()
    }

    /// Finds a frame's place, or `None` for a repeat. `push` then stores it.
    pub fn place(&mut self, frame: &wire::Frame) -> Option<Place> {
        self.sequencer.place(frame)
    }

    /// Stores a placed frame and what was published for it. Lost bins borrow its counts and take no label.
    pub fn push(&mut self, place: &Place, counts: &[u8], published: &[f32]) {
        for back in (1..=place.lost() as u64).rev() {
            self.bins.push(place, place.seq - back, counts, Slot { lost: true, ..Slot::default() });
        }
        let mut slot = Slot { published: published.into(), ..Slot::default() };
        self.early_labels.retain(|label| {
            if (label.stream_id, label.seq) == (place.stream_id, place.seq) {
                slot.label = label.values.as_slice().into();
            }
            label.seq.checked_sub(place.seq).is_some_and(|lead| (1..=MAX_LEAD_BINS).contains(&lead))
        });
        self.bins.push(place, place.seq, counts, slot);
        self.bins.trim(self.capacity);
    }

    pub fn label(&mut self, label: &wire::Behavior) -> Result<(), Ignored> {
        if !(1..=MAX_OUTPUTS).contains(&label.values.len()) {
            return Err("a label must have 1 to 64 values");
        }
        if !label.values.iter().all(|value| value.is_finite()) {
            return Err("a label is not finite");
        }
        match self.sequencer.owner(label.stream_id, label.seq) {
            Some(head) if label.seq <= head.seq => {
                let slot = self.bins.slot_mut(head.epoch, label.seq).filter(|slot| !slot.lost);
                slot.ok_or("a label names a bin that is not in the history")?.label =
                    label.values.as_slice().into();
            }
            None if self.head().is_some() => return Err("a label names another stream"),
            _ => {
                if self.early_labels.len() as u64 == MAX_LEAD_BINS {
                    self.early_labels.pop_front();
                }
                self.early_labels.push_back(label.clone());
            }
        }
        Ok(())
    }

    pub fn trial(&mut self, trial: &wire::Trial) -> Result<(), Ignored> {
        // Protobuf cannot tell an absent go cue from 0.
        let go_seq = if trial.go_seq == 0 { trial.first_seq } else { trial.go_seq };
        if trial.first_seq >= trial.end_seq || !(trial.first_seq..=trial.end_seq).contains(&go_seq) {
            return Err("a trial needs first_seq <= go_seq <= end_seq, and at least one bin");
        }
        if trial.direction_rad.is_some_and(|direction| !direction.is_finite()) {
            return Err("a trial's direction is not finite");
        }
        let head = self.sequencer.owner(trial.stream_id, go_seq).ok_or("a trial names another stream")?;
        if trial.end_seq.saturating_sub(head.seq) > MAX_LEAD_BINS {
            return Err("a trial names bins that have not arrived");
        }
        let (epoch, trial) = (head.epoch, wire::Trial { go_seq, ..*trial });
        // A trial sent twice would sit on both sides of a cross-validation.
        let same = |mark: &&mut Mark| (mark.epoch, mark.trial.go_seq) == (epoch, go_seq);
        if let Some(mark) = self.bins.marks.iter_mut().rev().find(same) {
            mark.trial = trial;
            return Ok(());
        }
        self.last_trial_id += 1;
        self.bins.marks.push_back(Mark { id: self.last_trial_id, epoch, trial });
        self.bins.trim(self.capacity);
        Ok(())
    }

    /// The layout that a calibration would be computed for.
    pub fn layout(&self) -> Option<Arc<Layout>> {
        self.head().map(|head| head.layout.clone())
    }
}

/// Narrows a frame's counts to the bytes that the history and the engine work on.
pub fn saturate(counts: &[u32], bytes: &mut Vec<u8>) {
    bytes.clear();
    bytes.extend(counts.iter().map(|&count| count.min(255) as u8));
}
