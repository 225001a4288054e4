//! A calibration in action.

use faer::c32;

use super::{
    Calibration,
    channels::ClassifierStream,
    correction::Correction,
    excerpt::retention,
    network::{NetworkStep, NetworkStream},
    screen::Screen,
    wiener::WienerStream,
};
use crate::{
    engine::{LIVE_HORIZON, Plan},
    model::{BLANK, PLANAR},
};

/// Without a direction head, the heading is the velocity through a filter of this time constant,
const HEADING_S: f32 = 0.4;
/// and has this concentration at the calibration's peak speed.
const HEADING_CONCENTRATION: f32 = 20.0;
/// By then the slowest exponential filter has forgotten all but a hundredth.
const FILTER_MEMORY_S: f32 = 1.8;

/// One bin's output.
pub struct Estimate<'a> {
    /// Finite, in the units of the calibration's behaviour.
    pub values: &'a [f32],
    /// A von Mises vector: a direction's log-probability is its dot product with this, plus a constant.
    pub heading: [f32; 2],
    /// A classifier's logit for each direction, which overrides the heading.
    pub logits: Option<&'a [f32]>,
    /// The bin was an array-wide artefact, and the mean counts stood in for it.
    pub blanked: bool,
}

/// Counts in, behaviour out, one bin at a time.
pub struct Predictor {
    screen: Screen,
    screened: Vec<u8>,
    /// A frame to warm up on.
    silence: Vec<u8>,
    network: Option<NetworkStream>,
    classifier: Option<ClassifierStream>,
    linear: WienerStream,
    /// What the network's output and the linear decoder's are multiplied by.
    mix: [f32; 2],
    correction: Correction,
    floor: f32,
    values: Vec<f32>,
    course: [f32; 2],
    course_retention: f32,
    peak_speed: f32,
    /// Turns a heading from the frame of the movement to that of the targets.
    unskew: c32,
    receptive_field: usize,
}

impl Predictor {
    /// `masked` units are left out, as well as those that the calibration masked.
    pub fn new(plan: &Plan, calibration: &Calibration, masked: &[usize]) -> Self {
        Self::for_bins(plan, calibration, masked, LIVE_HORIZON)
    }

    /// One that will decode only so many bins, and so is built faster.
    pub(super) fn for_bins(plan: &Plan, calibration: &Calibration, masked: &[usize], bins: usize) -> Self {
        let (kept, bin_s) = (&calibration.screen.kept, calibration.bin_us as f32 * 1e-6);
        let active: Vec<usize> = (0..kept.len()).filter(|&at| !masked.contains(&kept[at])).collect();
        Self {
            screen: calibration.screen.ignoring(masked),
            screened: vec![0; kept.len()],
            silence: vec![0; calibration.units],
            network: plan
                .apst()
                .zip(calibration.network.as_ref())
                .map(|(plan, network)| NetworkStream::new(plan, network, &active, bin_s, bins)),
            classifier: plan
                .classifier()
                .filter(|_| calibration.classifies)
                .map(|plan| ClassifierStream::new(plan, calibration, masked)),
            linear: WienerStream::new(&calibration.linear, &active, bin_s),
            // With every unit masked, nothing speaks for any movement.
            mix: if active.is_empty() { [0.0; 2] } else { calibration.mix },
            correction: if active.is_empty() {
                Correction::default()
            } else {
                calibration.correction.clone()
            },
            floor: calibration.floor.unwrap_or(f32::MIN),
            values: vec![0.0; calibration.outputs],
            course: [0.0; 2],
            course_retention: retention(bin_s, HEADING_S),
            peak_speed: calibration.peak_speed,
            unskew: c32::cis(-calibration.skew),
            receptive_field: plan
                .apst()
                .map_or(0, |plan| plan.model.config().receptive_field(bin_s))
                .max((FILTER_MEMORY_S / bin_s) as usize),
        }
    }

    /// How many bins back the output looks.
    pub fn receptive_field(&self) -> usize {
        self.receptive_field
    }

    pub fn reset(&mut self) {
        self.network.iter_mut().for_each(NetworkStream::reset);
        self.classifier.iter_mut().for_each(|classifier| classifier.engine.reset());
        self.linear.reset();
        self.course = [0.0; 2];
    }

    /// Decodes one bin, without allocating. `None` is a lost bin.
    pub fn step(&mut self, counts: Option<&[u8]>) -> Estimate<'_> {
        self.screened.fill(BLANK);
        let blanked = counts.is_some_and(|counts| self.screen.apply(counts, &mut self.screened));
        self.linear.step(&self.screened, &mut self.values);
        let NetworkStep { values: decoded, heading: head, features } =
            self.network.as_mut().map(|network| network.step(&self.screened)).unwrap_or_default();
        let finite = |value: f32| if value.is_finite() { value } else { 0.0 };
        let [of_network, of_linear] = self.mix;
        for (at, value) in self.values.iter_mut().enumerate() {
            let mixed = of_network * decoded.get(at).unwrap_or(&0.0) + of_linear * *value;
            *value = finite(mixed + self.correction.of(at, features)).max(self.floor);
        }

        if self.values.len() == PLANAR {
            let target =
                [0, 1].map(|axis| finite(HEADING_CONCENTRATION * self.values[axis] / self.peak_speed));
            self.course =
                [0, 1].map(|axis| target[axis] + self.course_retention * (self.course[axis] - target[axis]));
        }
        let heading = head.map_or(self.course, |head| {
            [0, 1].map(|axis| finite(of_network * head[axis] + of_linear * self.course[axis]))
        });
        let heading = c32::new(heading[0], heading[1]) * self.unskew;
        let logits = self.classifier.as_mut().map(|classifier| classifier.step(&self.screened));
        Estimate { values: &self.values, heading: [heading.re, heading.im], logits, blanked }
    }

    /// Pulls what the next step needs into the processor's caches. It never changes an output.
    pub fn warm(&mut self) {
        self.network.iter_mut().for_each(|network| network.engine.warm());
        self.classifier.iter_mut().for_each(|classifier| classifier.engine.classify());
        self.screen.apply(&self.silence, &mut self.screened);
        self.linear.warm();
    }
}
