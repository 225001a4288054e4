use spikeline::simulate::{Setup, Simulation, TaskKind};

#[test]
fn a_seed_gives_one_session() {
    let record = |seed| Simulation::new(Setup { seed, ..Setup::default() }).record(5);
    assert_eq!(record(1), record(1));
    assert_ne!(record(1).counts, record(2).counts);
}

#[test]
fn subjects_of_every_task_move_towards_their_targets() {
    for (task, seed) in TaskKind::ALL.into_iter().flat_map(|task| (0..4).map(move |seed| (task, seed))) {
        let recording =
            Simulation::new(Setup { seed, task: Some(task), units: Some(4), bin_us: None }).record(20);
        let on_target = recording.trials.iter().filter(|trial| {
            let way =
                |axis: usize| trial.bins().map(|bin| recording.label_at(bin).unwrap()[axis]).sum::<f32>();
            !trial.failed && (way(1).atan2(way(0)) - trial.direction.unwrap()).cos() > 0.8
        });
        assert!(on_target.count() >= 16, "{task:?}, seed {seed}");
    }
}
