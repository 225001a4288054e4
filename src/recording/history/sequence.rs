//! Where a frame belongs, given the frames before it.

use std::sync::Arc;

use super::Layout;
use crate::wire::Frame;

/// The longest gap that is filled in rather than ending the run.
pub const MAX_FILLED_BINS: u64 = 5;
/// Frames in a row that make another stream or layout the established one.
const FRAMES_TO_ESTABLISH: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Continuity {
    /// In the same run, after so many lost bins.
    Follows {
        lost: usize,
    },
    AfterGap,
    /// `seq` fell, or the stream or layout is new.
    Begins,
}

#[derive(Clone, Debug)]
pub struct Place {
    pub stream_id: u64,
    pub layout: Arc<Layout>,
    pub seq: u64,
    /// Names a stretch in which `seq` only rises, and so names each bin once.
    pub epoch: u64,
    /// Names a stretch in which `seq` rises by one.
    pub run: u64,
    pub continuity: Continuity,
}

impl Place {
    pub fn lost(&self) -> usize {
        match self.continuity {
            Continuity::Follows { lost } => lost,
            _ => 0,
        }
    }

    fn is_continued_by(&self, frame: &Frame) -> bool {
        self.stream_id == frame.stream_id && self.layout.fits(frame)
    }
}

/// Follows the established stream, and beside it a newcomer that may prove to be a stray.
#[derive(Default)]
pub struct Sequencer {
    established: Option<Place>,
    newcomer: Option<Newcomer>,
    last_run: u64,
}

struct Newcomer {
    head: Place,
    first_seq: u64,
    frames: u32,
}

impl Sequencer {
    pub fn established(&self) -> Option<&Place> {
        self.established.as_ref()
    }

    /// The head of the frames that a label for this bin speaks of.
    pub fn owner(&self, stream_id: u64, seq: u64) -> Option<&Place> {
        let newcomer = self.newcomer.as_ref().filter(|new| (new.first_seq..=new.head.seq).contains(&seq));
        newcomer
            .map(|new| &new.head)
            .into_iter()
            .chain(&self.established)
            .find(|head| head.stream_id == stream_id)
    }

    pub fn place(&mut self, frame: &Frame) -> Option<Place> {
        if self.established.as_ref().is_none_or(|head| head.is_continued_by(frame)) {
            self.established = Some(follow(self.established.as_ref(), frame, &mut self.last_run)?);
            self.newcomer = None;
            return self.established.clone();
        }
        let known = self.newcomer.as_ref().filter(|new| new.head.is_continued_by(frame));
        let head = follow(known.map(|new| &new.head), frame, &mut self.last_run)?;
        let (first_seq, frames) = known.map_or((frame.seq, 1), |new| (new.first_seq, new.frames + 1));
        self.newcomer = Some(Newcomer { head: head.clone(), first_seq, frames });
        if frames == FRAMES_TO_ESTABLISH {
            self.established = self.newcomer.take().map(|new| new.head);
        }
        Some(head)
    }
}

fn follow(head: Option<&Place>, frame: &Frame, last_run: &mut u64) -> Option<Place> {
    let mut new_run = || {
        *last_run += 1;
        *last_run
    };
    let (epoch, run, continuity) = match head.and_then(|head| Some((head, frame.seq.checked_sub(head.seq)?)))
    {
        Some((_, 0)) => return None,
        Some((head, step)) if step - 1 <= MAX_FILLED_BINS => {
            (head.epoch, head.run, Continuity::Follows { lost: step as usize - 1 })
        }
        Some((head, _)) => (head.epoch, new_run(), Continuity::AfterGap),
        None => {
            let run = new_run();
            (run, run, Continuity::Begins)
        }
    };
    let new_layout = || Arc::new(Layout { name: frame.layout.clone(), units: frame.counts.len() });
    let layout = head.map_or_else(new_layout, |head| head.layout.clone());
    Some(Place { stream_id: frame.stream_id, layout, seq: frame.seq, epoch, run, continuity })
}
