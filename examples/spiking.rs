//! Simulates a network of Izhikevich's neurons, with noise and a delay on each synapse, in steps of 1 ms.
//!
//! Usage: `spiking [--data FOLDER]`. Without a folder it makes its own network, and draws the spikes as `spiking.png`.
//! With one it reads an `in_NAME.npy` for `steps` and for each array of [`Network`], prints its times, and writes
//! `out_rate.npy`, and as `out_probe.npy` the first steps' spike counts when each noise sample is 1.

mod job;

use std::time::Instant;

use job::{Folder, Result};
use nd4rs::plan::{Plan, Probe, State};
use nd4rs::prelude::*;
use nd4rs::random::Generator;
use nd4rs::sparse::Delivery;

const NEURONS: usize = 4000;
const SYNAPSES: usize = 100;
const STEPS: usize = 1000;

struct Network {
    /// Each neuron's a, b, c, d and sigma.
    neurons: [NDArray<f32>; 5],
    /// For each neuron's incoming synapses: the neuron that they come from, and so on.
    pre: NDArray<i32>,
    weight: NDArray<f32>,
    delay: NDArray<u8>,
}

#[derive(Clone, State)]
struct Activity {
    v: NDArray<f32>,
    u: NDArray<f32>,
    fired: NDArray<bool>,
    synapses: Delivery<f32>,
    random: Generator,
    spikes: Probe<bool>,
}

/// A neuron's next v and u, and whether it fires.
#[kernel]
fn izhikevich(
    (mut v, u, current): (f32, f32, f32),
    (a, b, c, d, sigma): (f32, f32, f32, f32, f32),
    (noise, noise_mean, noise_std): (f32, f32, f32),
) -> (f32, f32, bool) {
    let drive = current + sigma * (noise_mean + noise_std * noise) + 140.0 - u;
    for _ in 0..2 {
        v = (v + 0.5 * (0.04 * v * v + 5.0 * v + drive)).min(30.0);
    }
    let u = u + a * (b * v - u);
    if v >= 30.0 { (c, u + d, true) } else { (v, u, false) }
}

impl Network {
    /// Four in five neurons excite, and each has a synapse from every hundredth of the network.
    fn random(device: &Device) -> nd4rs::Result<Self> {
        let (random, shape) = (&mut Generator::new(0, device), [NEURONS, SYNAPSES]);
        let excites = |len: usize| NDArray::from_fn([len], device, |at| at[0] < len * 4 / 5);
        let (by_neuron, by_synapse, r) = (excites(NEURONS)?, excites(SYNAPSES)?, random.uniform::<f32>([NEURONS])?);
        let group = (NEURONS / SYNAPSES) as i32;
        Ok(Self {
            neurons: [
                by_neuron.select(0.02, 0.02 + 0.08 * &r)?,
                by_neuron.select(0.2, 0.25 - 0.05 * &r)?,
                by_neuron.select(-65.0 + 15.0 * &r * &r, -65.0)?,
                by_neuron.select(8.0 - 6.0 * &r * &r, 2.0)?,
                by_neuron.select(5.0, 2.0)?,
            ],
            pre: random.integers(shape, 0..group)? + NDArray::arange(0, NEURONS as i32, group, device)?,
            weight: random.uniform(shape)? * by_synapse.select(3.0, -8.0)?,
            delay: by_synapse.select(random.integers(shape, 1..=20)?, 1)?,
        })
    }

    /// The network at rest, with room for the spikes of that many steps.
    fn at_rest(&self, steps: usize) -> nd4rs::Result<Activity> {
        let (n, device) = (self.pre.shape()[0], self.pre.device());
        let post = NDArray::arange(0, n as i32, 1, device)?.insert_axis(1)?;
        Ok(Activity {
            v: NDArray::full([n], -65.0, device)?,
            u: &self.neurons[1] * -65.0,
            fired: NDArray::zeros([n], device)?,
            synapses: Delivery::new([n, n], &self.pre, &post, &self.weight, &self.delay)?,
            random: Generator::new(1, device),
            spikes: Probe::new([n], 1, steps, device)?,
        })
    }

    fn plan(&self, start: &Activity) -> nd4rs::Result<Plan<Activity>> {
        let [a, b, c, d, sigma] = &self.neurons;
        Plan::record(start, |now, step| {
            let noise =
                (now.random.standard_normal(a.shape())?, step.constant("mean", 0f32)?, step.constant("std", 1f32)?);
            let current = now.synapses.deliver(&now.fired)?;
            (now.v, now.u, now.fired) = izhikevich::map(((&now.v, &now.u, current), (a, b, c, d, sigma), noise))?;
            now.spikes.record(&now.fired)
        })
    }
}

impl Activity {
    /// The mean rate of the neurons in each step, in Hz.
    fn rate(&self) -> NDArray<f32> {
        self.spikes.samples().sum(1).cast::<f32>() * (1000.0 / self.v.len() as f32)
    }
}

fn main() -> Result<()> {
    let device = nd4rs::default_device()?;
    if let Some(folder) = Folder::from_arguments()? {
        let network = Network {
            neurons: folder.load_all(["a", "b", "c", "d", "sigma"], &device)?,
            pre: folder.load("pre", &device)?,
            weight: folder.load("weight", &device)?,
            delay: folder.load("delay", &device)?,
        };
        let steps = folder.load::<i32>("steps", &device)?.item()? as usize;
        let start = network.at_rest(steps.max(60))?;
        let mut plan = network.plan(&start)?;
        let rate = job::timed(&device, || {
            plan.restart(start.clone());
            plan.run(steps as u64).map(|()| plan.state().rate())
        })?;
        folder.save("rate", &rate)?;

        plan.restart(start);
        plan.set("mean", 1.0)?;
        plan.set("std", 0.0)?;
        plan.run(60)?;
        return Ok(folder.save("probe", &plan.state().spikes.samples().sum(1).cast::<i32>())?);
    }

    let network = Network::random(&device)?;
    let mut plan = network.plan(&network.at_rest(STEPS)?)?;
    let (began, bar) = (Instant::now(), job::bar(STEPS as u64)?);
    plan.run_until(100, STEPS as u64, |_| Ok(false).inspect(|_| bar.inc(100)))?;
    let rate = plan.state().rate().mean(..).item()?;
    bar.finish_and_clear();
    println!("{STEPS} ms of {NEURONS} neurons in {:.2?} on {device}: they fire at {rate:.2} Hz", began.elapsed());

    // Time runs to the right, and each eighth neuron has a row of pixels.
    let spikes = plan.state().spikes.samples().t().slice(s![..;8]);
    job::draw("spiking.png", &spikes.insert_axis(2)?.select(0, NDArray::full([3], 255, &device)?)?)
}
