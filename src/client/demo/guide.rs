//! What a rig can make of the cursor and the target alone, without knowing what the subject means.

use faer::c32;

use super::BIN;

fn vector([x, y]: [f32; 2]) -> c32 {
    c32::new(x, y)
}

/// ReFIT's label: the cursor's speed, aimed at the goal, and rest once inside it.
pub fn intended_velocity(cursor: [f32; 2], goal: [f32; 2], radius: f32, velocity: [f32; 2]) -> [f32; 2] {
    let way = vector(goal) - vector(cursor);
    let intended = way * if way.norm() > radius { vector(velocity).norm() / way.norm() } else { 0.0 };
    [intended.re, intended.im]
}

/// Steers the cursor for a subject to follow, at the pace of that subject's own reaches.
#[derive(Default)]
pub struct Guide {
    start: c32,
    goal: c32,
    /// The share of the way that the cursor had come at the start of each bin since the goal moved.
    progress: Vec<f32>,
    reaches: Vec<Vec<f32>>,
}

impl Guide {
    /// Call at the start of every bin.
    pub fn watch(&mut self, cursor: [f32; 2], goal: [f32; 2]) {
        if vector(goal) != self.goal {
            (self.start, self.goal) = (vector(cursor), vector(goal));
            self.progress.clear();
        }
        self.progress.push(((vector(cursor) - self.start) / (self.goal - self.start)).re);
    }

    /// Keeps the reach that has just ended as an example of the pace.
    pub fn learn(&mut self) {
        self.reaches.push(self.progress.clone());
    }

    pub fn velocity(&self, cursor: [f32; 2]) -> [f32; 2] {
        let shares = self.reaches.iter().map(|reach| reach.get(self.progress.len()).unwrap_or(&1.0));
        let share = shares.sum::<f32>() / self.reaches.len().max(1) as f32;
        let velocity = (self.start + (self.goal - self.start) * share - vector(cursor)) / BIN.as_secs_f32();
        [velocity.re, velocity.im]
    }
}
