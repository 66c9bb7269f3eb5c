//! Prices European calls and puts by the formula of Black and Scholes.
//!
//! Usage: `black_scholes [--data FOLDER]`. Without a folder it makes its own options. With one it reads `in_spot.npy`,
//! `in_strike.npy` and `in_years.npy`, prints its times, and writes `out_call.npy` and `out_put.npy`.

mod job;

use std::f32::consts::FRAC_1_SQRT_2;

use job::{Folder, Result};
use nd4rs::prelude::*;
use nd4rs::random::Generator;

const OPTIONS: usize = 1 << 24;
const RATE: f32 = 0.02;
const VOLATILITY: f32 = 0.3;

#[kernel]
fn normal_cdf(x: f32) -> f32 {
    0.5 + 0.5 * (x * FRAC_1_SQRT_2).erf()
}

/// The prices of a call and of a put.
#[kernel]
fn prices(spot: f32, strike: f32, years: f32) -> (f32, f32) {
    let spread = VOLATILITY * years.sqrt();
    let d1 = ((spot / strike).ln() + (RATE + 0.5 * VOLATILITY * VOLATILITY) * years) / spread;
    let discounted = strike * (-RATE * years).exp();
    let call = spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread);
    (call, call - spot + discounted)
}

fn main() -> Result<()> {
    let device = nd4rs::default_device()?;
    if let Some(folder) = Folder::from_arguments()? {
        let [spot, strike, years] = folder.load_all::<f32, 3>(["spot", "strike", "years"], &device)?;
        let (call, put) = job::timed(&device, || prices::map((&spot, &strike, &years)))?;
        folder.save("call", &call)?;
        return Ok(folder.save("put", &put)?);
    }

    let mut random = Generator::new(0, &device);
    let spot = random.uniform_in([OPTIONS], 5f32, 30.0)?;
    let strike = random.uniform_in([OPTIONS], 1f32, 100.0)?;
    let years = random.uniform_in([OPTIONS], 0.25f32, 10.0)?;

    let profiler = device.profiler()?;
    let (call, put) = prices::map((&spot, &strike, &years))?;
    println!(
        "{OPTIONS} options: a call is worth {:.4} on average, a put {:.4}",
        call.mean(..).item()?,
        put.mean(..).item()?
    );
    print!("{}", profiler.finish()?);
    Ok(())
}
