//! Finding spikes, behaviour and trials in an NWB file.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, bail, ensure};

use super::{
    Contents, ReadOptions,
    arrays::{Arrays, Matrix},
    hdf5::Hdf5,
    list,
    series::Series,
    session::{Counts, Session, Spikes},
    trials::{self, TimedTrial},
    words,
};

const ELECTRODES: &str = "general/extracellular_ephys/electrodes";
/// FALCON H1's series that holds the clock of all the others.
const H1_CLOCK: &str = "acquisition/OpenLoopKinematics";
const FALCON_BIN_S: f64 = 0.02;
const BOOKKEEPING: [&str; 3] = ["eval_mask", "Blacklist", "TrialNum"];
const NEURAL_TYPES: [&str; 6] = ["Electrical", "SpikeEvent", "Image", "Photon", "Clamp", "Annotation"];

struct Nwb<'a> {
    file: Hdf5<'a>,
    options: &'a ReadOptions,
    /// Every TimeSeries.
    series: Vec<String>,
    /// Seconds from a behaviour timestamp to the centre of its bin, in FALCON's files.
    to_centre: Option<f64>,
}

pub fn read(path: &Path, options: &ReadOptions, contents: &mut Contents) -> Result<Session> {
    contents.format = "nwb";
    let nwb = Nwb::new(Hdf5::open(path, options)?, options);
    let (spikes, source) = nwb.spikes()?;
    let chosen = nwb.choose_behavior(&source, contents)?;
    contents.behavior_unit =
        chosen.first().and_then(|name| nwb.file.text_attribute(&format!("{name}/data"), "unit"));
    let mut trials = trials::read(&nwb.file, "intervals/trials/", options, contents)?;
    if trials.is_empty() && nwb.file.has("acquisition/TrialNum/data") {
        trials = nwb.numbered_trials()?;
    }
    let observed = nwb.file.optional("units/obs_intervals")?.unwrap_or_default().values;
    Ok(Session {
        spikes,
        areas: nwb.areas(&source)?,
        behavior: chosen.iter().map(|name| nwb.read_series(name, name)).collect::<Result<_>>()?,
        behavior_sets_bins: nwb.to_centre.is_some(),
        scored: nwb.scored(chosen.first())?,
        observed: observed.as_chunks().0.to_vec(),
        trials,
    })
}

fn leaf(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The one path that is a name or ends in it.
fn find<'a>(what: &str, name: &str, paths: &[&'a String]) -> Result<&'a String> {
    let ending = format!("/{}", name.trim().trim_matches('/'));
    let found: Vec<_> = paths.iter().filter(|path| format!("/{path}").ends_with(&ending)).collect();
    match found[..] {
        [path] => Ok(path),
        [] => bail!("no {what} series is called {name:?}; there are: {}", list(paths)),
        _ => bail!("several {what} series are called {name:?}: {}", list(found)),
    }
}

impl<'a> Nwb<'a> {
    fn new(file: Hdf5<'a>, options: &'a ReadOptions) -> Self {
        let groups =
            file.names("").into_iter().filter_map(|name| Some(name.strip_suffix("/data")?.to_owned()));
        let timed = |group: &String| {
            ["timestamps", "starting_time"].iter().any(|t| file.has(&format!("{group}/{t}")))
        };
        let series: Vec<_> = groups.filter(timed).collect();
        let has = |prefix: &str| series.iter().any(|name| name.starts_with(prefix));
        let falcon = file.has("units/spike_times") && has("acquisition/eval_mask");
        let to_centre = if has(H1_CLOCK) || falcon && has("acquisition/preprocessed_emg/") {
            Some(-FALCON_BIN_S / 2.0)
        } else {
            (falcon && has("acquisition/finger_vel/")).then_some(FALCON_BIN_S / 2.0)
        };
        Self { file, options, series, to_centre }
    }

    fn kind(&self, group: &str) -> String {
        self.file.text_attribute(group, "neurodata_type").unwrap_or_default()
    }

    fn holds_counts(&self, series: &str) -> bool {
        let unit = self.file.text_attribute(&format!("{series}/data"), "unit").unwrap_or_default();
        let name = words(leaf(series));
        let has = |wanted: &[&str]| name.iter().any(|word| wanted.contains(&word.as_str()));
        unit.starts_with("spike") && !unit.contains('/')
            || has(&["spikes", "crossings"])
            || has(&["spike", "binned"]) && has(&["counts", "count"])
            || name == ["counts"]
    }

    /// The spikes, and the group that they came from.
    fn spikes(&self) -> Result<(Spikes, String)> {
        let all: Vec<_> = self.series.iter().collect();
        let name = match &self.options.counts {
            Some(name) => find("count", name, &all)?,
            None if self.file.has("units/spike_times") => {
                ensure!(self.file.has("units/spike_times_index"), "units/spike_times_index is missing");
                let (seconds, units) = self.file.column("units/spike_times")?;
                return Ok((Spikes::Times(seconds, units), "units".into()));
            }
            None => match Vec::from_iter(all.iter().filter(|name| self.holds_counts(name)))[..] {
                [name] => name,
                _ => bail!("no units/spike_times; choose binned counts with --counts from: {}", list(all)),
            },
        };
        let data = format!("{name}/data");
        let [bins, units] = self.file.shape(&data)?;
        self.options.admit(&data, &[bins, units.max(64)], 1)?;
        let stated = self.file.number_attribute(&data, "bin_width_s")?;
        let mut counts = Counts::new(units, self.seconds(name, bins)?, stated.or(self.period(name)?))?;
        let step = (1 << 22) / units;
        for first in (0..bins).step_by(step) {
            let values = self.file.rows(&data, first..bins.min(first + step))?;
            counts.extend(&self.scaled(&data, values)?).with_context(|| data.clone())?;
        }
        Ok((Spikes::Binned(counts), name.clone()))
    }

    fn areas(&self, source: &str) -> Result<Vec<Vec<String>>> {
        let optional = |name: String| self.file.has(&name).then(|| self.file.labels(&name)).transpose();
        if let Some(locations) = optional(format!("{source}/location"))? {
            return Ok(locations.into_iter().map(|location| vec![location]).collect());
        }
        if !self.file.has(&format!("{source}/electrodes")) {
            return Ok(Vec::new());
        }
        let locations = optional(format!("{ELECTRODES}/location"))?.unwrap_or_default();
        let groups = optional(format!("{ELECTRODES}/group_name"))?.unwrap_or_default();
        let (electrodes, units) = self.file.column(&format!("{source}/electrodes"))?;
        self.options.admit("the units", &[units.len()], 4096)?;
        let ids = self.file.optional("units/id")?.unwrap_or_default().values;
        let names = |(unit, rows): (usize, std::ops::Range<usize>)| {
            let Some(mut row) = electrodes[rows].first().map(|&row| row as usize) else { return Vec::new() };
            // MC_Maze counts the second array's electrodes from zero again; its units' ids are 2CCU.
            let second_array = row < 96 && ids.get(unit).is_some_and(|&id| id as usize / 10 == 201 + row);
            if second_array && groups.len() == 192 && self.file.has("units/heldout") {
                row += 96;
            }
            let group = groups.get(row).map(|name| name.trim_start_matches("electrode_group_"));
            let names = [locations.get(row).map(String::as_str), group].into_iter().flatten();
            names
                .filter(|name| !["", "unknown"].contains(name))
                .map(|name| name.chars().take(200).collect())
                .collect()
        };
        Ok(units.into_iter().enumerate().map(names).collect())
    }

    /// The series that are the outputs. A container of one-column series, such as muscles, counts as one choice.
    fn choose_behavior(&self, counts: &str, contents: &mut Contents) -> Result<Vec<String>> {
        let mut containers: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for name in &self.series {
            let kind = self.kind(name);
            let neural =
                name == counts || self.holds_counts(name) || NEURAL_TYPES.iter().any(|t| kind.contains(t));
            if !neural && !BOOKKEEPING.contains(&leaf(name)) && !name.starts_with("processing/spikeline/") {
                containers.entry(name.rsplit_once('/').unwrap_or_default().0).or_default().push(name.clone());
            }
        }
        let (mut choices, mut named) = (BTreeMap::new(), BTreeMap::new());
        for (container, members) in containers {
            let narrow = |name: &String| self.file.shape(&format!("{name}/data")).is_ok_and(|[_, n]| n == 1);
            let singly = members.iter().map(|name| (name.clone(), vec![name.clone()]));
            let is_container = container.contains('/') && self.kind(container) != "ProcessingModule";
            named.extend(singly.clone());
            named.extend(is_container.then(|| (container.to_owned(), members.clone())));
            match is_container && members.len() > 1 && members.iter().all(narrow) {
                true => choices.extend([(container.to_owned(), members.clone())]),
                false => choices.extend(singly),
            }
        }
        contents.behavior_series = choices.keys().cloned().collect();
        let is_velocity = |name: &&String| words(name).iter().any(|word| word.starts_with("vel"));
        let chosen =
            match (self.options.behavior.as_deref(), Vec::from_iter(choices.keys().filter(is_velocity))) {
                (Some("none"), _) => Vec::new(),
                (Some(names), _) => {
                    let (choices, named) = (Vec::from_iter(choices.keys()), Vec::from_iter(named.keys()));
                    let find = |name| {
                        find("behaviour", name, &choices).or_else(|e| find("", name, &named).or(Err(e)))
                    };
                    names.split(',').map(find).collect::<Result<_>>()?
                }
                (None, velocities) if velocities.len() == 1 => velocities,
                (None, _) if choices.len() <= 1 => choices.keys().collect(),
                (None, _) => {
                    contents
                        .undecided
                        .push(format!("choose the behaviour with --behavior: {}", list(choices.keys())));
                    Vec::new()
                }
            };
        contents.behavior = (!chosen.is_empty()).then(|| list(&chosen));
        Ok(chosen.into_iter().flat_map(|name| named[name].clone()).collect())
    }

    fn period(&self, series: &str) -> Result<Option<f64>> {
        let start = format!("{series}/starting_time");
        if self.file.has(&format!("{series}/timestamps")) {
            return Ok(None);
        }
        let rate = self.file.number_attribute(&start, "rate")?.filter(|rate| rate.is_normal() && *rate > 0.0);
        Ok(Some(1.0 / rate.with_context(|| format!("{series} has no valid rate"))?))
    }

    fn seconds(&self, series: &str, samples: usize) -> Result<Vec<f64>> {
        let (start, period) = if self.file.has(&format!("{H1_CLOCK}/starting_time")) {
            // H1 keeps its first time in `offset`, and its period in `rate`.
            let offset = self.file.number_attribute(&format!("{H1_CLOCK}/data"), "offset")?;
            let step = self.period(H1_CLOCK)?.unwrap_or(FALCON_BIN_S);
            (offset.unwrap_or(0.0), (step.min(1.0 / step) * 1e6).round() / 1e6)
        } else if let Some(period) = self.period(series)? {
            let start = self.file.numbers(&format!("{series}/starting_time"))?.values;
            (start.first().copied().unwrap_or(0.0), period)
        } else {
            return Ok(self.file.numbers(&format!("{series}/timestamps"))?.values);
        };
        Ok((0..samples).map(|sample| start + sample as f64 * period).collect())
    }

    fn scaled(&self, data: &str, mut values: Vec<f64>) -> Result<Vec<f64>> {
        let conversion = self.file.number_attribute(data, "conversion")?.unwrap_or(1.0);
        let offset =
            self.file.number_attribute(data, "offset")?.filter(|_| data != format!("{H1_CLOCK}/data"));
        values.iter_mut().for_each(|value| *value = *value * conversion + offset.unwrap_or(0.0));
        Ok(values)
    }

    /// One series' samples at another's times.
    fn read_series(&self, name: &str, clock: &str) -> Result<Series> {
        let data = format!("{name}/data");
        self.options.admit(&data, &[self.file.shape(&data)?[0]], 32)?;
        let Matrix { columns, values } = self.file.numbers(&data)?;
        let samples = Matrix { columns, values: self.scaled(&data, values)? };
        let mut seconds = self.seconds(clock, samples.len())?;
        seconds.iter_mut().for_each(|time| *time += self.to_centre.unwrap_or(0.0));
        Series::new(name, &seconds, samples)
    }

    fn scored(&self, behavior: Option<&String>) -> Result<Option<Series>> {
        for (name, inverted) in [("acquisition/eval_mask", false), ("acquisition/Blacklist", true)] {
            if self.series.iter().any(|series| series == name) {
                // FALCON pairs its mask with the behaviour sample by sample, whatever the mask's own times.
                let clock = behavior.filter(|_| self.to_centre.is_some()).map_or(name, String::as_str);
                let mut mask = self.read_series(name, clock)?;
                ensure!(mask.samples.columns == 1, "{name} has more than one column");
                mask.samples
                    .values
                    .iter_mut()
                    .for_each(|value| *value = f64::from((*value != 0.0) != inverted));
                return Ok(Some(mask));
            }
        }
        Ok(None)
    }

    /// Without a table, a trial starts wherever its number rises.
    fn numbered_trials(&self) -> Result<Vec<TimedTrial>> {
        let name = "acquisition/TrialNum";
        let Series { times, period, samples, .. } = self.read_series(name, name)?;
        let rises = |&at: &usize| at == 0 || samples.values.get(at) > samples.values.get(at - 1);
        let mut edges: Vec<_> = (0..times.len()).filter(rises).map(|at| times[at]).collect();
        edges.extend(times.last().map(|last| last.saturating_add(period)));
        let trial = |(id, pair): (u64, &[i64])| {
            let [start, stop] = [pair[0], pair[1]].map(|centre| (centre as f64 - period as f64 / 4.0) / 1e9);
            TimedTrial { id, start, go: start, stop, direction: None, rewarded: true }
        };
        Ok((0..).zip(edges.windows(2)).map(trial).collect())
    }
}
