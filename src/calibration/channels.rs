//! The classifier's fixed channels: today's statistics for each, and stand-ins for the missing.

use super::{Calibration, MaskReason, MaskedUnit, Refusal, ridge::standardising_scales, screen::Survey};
use crate::{
    engine::{ClassifierEngine, ClassifierWeights, Packed},
    model::{
        Classifier,
        classifier::{ClassifierConfig, WINDOW_DELAY_S},
        count_value,
    },
    recording::{Recording, Trial},
};

const MOST_MISSING_PERCENT: usize = 5;
const STAND_INS: usize = 3;

/// Refuses frames that are wider than the model, or in which too many of its channels are absent or masked.
pub fn check_missing(config: &ClassifierConfig, units: usize, masked: &[usize]) -> Result<(), Refusal> {
    let channels = config.channels;
    let missing = (0..channels).filter(|channel| *channel >= units || masked.contains(channel)).count();
    if units > channels {
        Err(Refusal::OtherChannels { units, channels })
    } else if 100 * missing > MOST_MISSING_PERCENT * channels {
        Err(Refusal::MissingChannels { missing, channels })
    } else {
        Ok(())
    }
}

/// From the screened counts of the kept units to the model's standardised channels.
pub struct Channels {
    means: Vec<f32>,
    scales: Vec<f32>,
    /// For each channel, the kept units whose mean it is: itself, its stand-ins, or none if it is silent.
    sources: Vec<Vec<usize>>,
}

impl Channels {
    pub fn new(similar: &[Vec<usize>], survey: &Survey) -> Self {
        Self::from_parts(similar, &survey.screen.kept, [&survey.means, &survey.spreads], &survey.masked, &[])
    }

    /// With more units masked than the calibration knew of.
    pub(super) fn of(model: &Classifier, calibration: &Calibration, masked: &[usize]) -> Self {
        let Calibration { screen, means, spreads, report, .. } = calibration;
        Self::from_parts(
            &model.description.similar,
            &screen.kept,
            [means, spreads],
            &report.masked_units,
            masked,
        )
    }

    fn from_parts(
        similar: &[Vec<usize>],
        kept: &[usize],
        moments: [&[f32]; 2],
        unused: &[MaskedUnit],
        masked: &[usize],
    ) -> Self {
        let [means, spreads]: [Vec<f32>; 2] = moments.map(|all| kept.iter().map(|&unit| all[unit]).collect());
        let place = |channel: &usize| kept.binary_search(channel).ok().filter(|_| !masked.contains(channel));
        let sources = similar.iter().enumerate().map(|(channel, similar)| match place(&channel) {
            Some(own) => vec![own],
            None if unused.contains(&MaskedUnit { unit: channel, reason: MaskReason::Silent }) => Vec::new(),
            None => similar.iter().filter_map(place).take(STAND_INS).collect(),
        });
        Self { means, scales: standardising_scales(&spreads), sources: sources.collect() }
    }

    pub fn standardise(&self, screened: &[u8], channels: &mut [f32]) {
        let z = |&at: &usize| (count_value(screened[at], self.means[at]) - self.means[at]) * self.scales[at];
        for (channel, sources) in channels.iter_mut().zip(&self.sources) {
            *channel = sources.iter().map(z).sum::<f32>() / sources.len().max(1) as f32;
        }
    }

    /// `[bins, channels]` from `margin` bins before a trial's window to as many after it. Bins beyond
    /// the trial's run are at their means.
    pub fn window(
        &self,
        recording: &Recording,
        survey: &Survey,
        trial: &Trial,
        bins: usize,
        margin: usize,
    ) -> Vec<f32> {
        let (run, first) = (recording.run_of(trial.first), trial.go + recording.bins_in(WINDOW_DELAY_S));
        let (mut window, mut screened) =
            (vec![0.0; (bins + 2 * margin) * self.sources.len()], vec![0; self.means.len()]);
        for (at, channels) in window.chunks_exact_mut(self.sources.len()).enumerate() {
            if let Some(bin) = (first + at).checked_sub(margin).filter(|bin| run.contains(bin)) {
                survey.screen.apply(recording.counts_at(bin), &mut screened);
                self.standardise(&screened, channels);
            }
        }
        window
    }
}

/// The share of the trials on a target that the classifier gets right, and how many those are.
pub(super) fn accuracy(
    plan: &Packed<ClassifierWeights>,
    recording: &Recording,
    survey: &Survey,
    trials: &[Trial],
) -> Option<(f32, usize)> {
    let (config, channels) = (plan.model.config(), Channels::new(&plan.model.description.similar, survey));
    let mut engine = ClassifierEngine::new(plan);
    let judge = |trial: &Trial| {
        let (target, mut hit) = (trial.target(config.directions)?, false);
        for bin in channels.window(recording, survey, trial, config.window, 0).chunks_exact(config.channels) {
            let logits = engine.step(bin);
            hit = logits.iter().all(|logit| *logit <= logits[target]);
        }
        Some(f32::from(hit))
    };
    let hits: Vec<f32> = trials.iter().filter_map(judge).collect();
    (!hits.is_empty()).then(|| (hits.iter().sum::<f32>() / hits.len() as f32, hits.len()))
}

pub(super) struct ClassifierStream {
    pub engine: ClassifierEngine,
    channels: Channels,
    standardised: Vec<f32>,
}

impl ClassifierStream {
    pub fn new(plan: &Packed<ClassifierWeights>, calibration: &Calibration, masked: &[usize]) -> Self {
        let standardised = vec![0.0; plan.model.config().channels];
        Self {
            engine: ClassifierEngine::new(plan),
            channels: Channels::of(&plan.model, calibration, masked),
            standardised,
        }
    }

    pub fn step(&mut self, screened: &[u8]) -> &[f32] {
        self.channels.standardise(screened, &mut self.standardised);
        self.engine.step(&self.standardised)
    }
}
